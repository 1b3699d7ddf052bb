"""Read one function's bytecode for the names that it uses, and for what a recording cannot show."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

# This is harmless unless the recording makes a stand-in for one of Python's own truth values.
IS_TRUE = "compares with `is True` or `is False`"
PROBING_ATTRIBUTES = {"__class__", "__dict__", "__getattribute__", "__instancecheck__"}
RANDOM_METHODS = {"rvs", "sample", "resample"}
CHANGING_METHODS = set(
    """add append appendleft clear discard extend fill insert pop popitem popleft put remove reverse
    setdefault sort update write""".split()  # noqa: SIM905
)
LOADS_OF_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
LOADS_OF_NAMES = "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"
STORES_OF_ITEMS = {"STORE_SUBSCR": 2, "DELETE_SUBSCR": 2, "STORE_SLICE": 3}  # the container's depth


class Obstacle(NamedTuple):
    what: str
    line: int


class CodeFacts(NamedTuple):
    """Of a function, with those nested in it. Each name has the first line that uses it."""

    global_names: dict[str, int]
    attributes: frozenset[str]
    imports: frozenset[str]
    changed_names: dict[str, int]  # whose objects have an item stored, or a changing method called
    obstacle: Obstacle | None


@lru_cache(maxsize=256)
def read(code: CodeType) -> CodeFacts:
    instructions = [one for one in _instructions(code) if one.opname != "EXTENDED_ARG"]
    global_names: dict[str, int] = {}
    changed_names: dict[str, int] = {}
    obstacles, line = [], code.co_firstlineno
    for place, one in enumerate(instructions):
        line = (one.positions and one.positions.lineno) or line
        if one.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_names.setdefault(one.argval, line)
        if what := _obstacle(code, *(instructions[max(place - back, 0)] for back in (2, 1, 0))):
            obstacles.append(Obstacle(what, line))
        for name in _changed_names(instructions, place):
            changed_names.setdefault(name, line)

    def named_by(*operations: str) -> frozenset[str]:
        return frozenset(one.argval for one in instructions if one.opname in operations)

    obstacle = min(obstacles, key=lambda one: one.what == IS_TRUE, default=None)
    attributes = named_by(*LOADS_OF_ATTRIBUTES, "IMPORT_FROM")
    return CodeFacts(global_names, attributes, named_by("IMPORT_NAME"), changed_names, obstacle)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _obstacle(
    code: CodeType, before: dis.Instruction, last: dis.Instruction, one: dis.Instruction
) -> str:
    operation, name = one.opname, one.argval
    # Python 3.12 makes no such handler for a comprehension, and `with` has its own instruction.
    if last.opname == "PUSH_EXC_INFO" and operation != "WITH_EXCEPT_START":
        return "has a `try` statement"
    if operation in ("MATCH_CLASS", "MATCH_SEQUENCE"):
        return "tests a type with `match`"
    if operation == "IS_OP":
        operands = [last, before] if last.opname.startswith(LOADS_OF_NAMES) else [last]
        constants = {repr(load.argval) for load in operands if load.opname == "LOAD_CONST"}
        if "None" not in constants:
            return IS_TRUE if constants & {"True", "False"} else "compares with `is`"
    if operation.startswith(LOADS_OF_ATTRIBUTES) and name in PROBING_ATTRIBUTES:
        return f"looks at `.{name}`"
    if operation.startswith(LOADS_OF_ATTRIBUTES) and name in RANDOM_METHODS:
        return f"calls `.{name}`, which may draw random numbers"
    if operation in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
        operation == "STORE_DEREF" and name in code.co_freevars
    ):
        return f"stores a value in `{name}`, which is not its own"
    if operation == "STORE_ATTR" and code.co_name not in ("__init__", "__post_init__"):
        return f"stores a value in `.{name}` of an object"
    if operation == "LOAD_CONST" and type(name) is str and name in ("raise", "error"):
        return "may turn warnings into errors"
    converts = operation.startswith("FORMAT_VALUE") and (one.arg or 0) & 2
    return "turns a value into text" if converts or operation == "CONVERT_VALUE" else ""


def _changed_names(instructions: list[dis.Instruction], place: int) -> tuple[str, ...]:
    """The name at the root of `name.a[b]`, if this instruction may change that in place."""
    one = instructions[place]
    if one.opname in STORES_OF_ITEMS:
        # In `a[b] += 1` the value lies above the container, until a SWAP puts it below.
        depth = STORES_OF_ITEMS[one.opname] + (instructions[place - 1].opname == "SWAP")
    elif one.opname.startswith(LOADS_OF_ATTRIBUTES) and one.argval in CHANGING_METHODS:
        depth = 1
    else:
        return ()
    while depth > 0 < place:
        place -= 1
        depth -= dis.stack_effect(instructions[place].opcode, instructions[place].arg, jump=False)
    root = instructions[place]
    if not root.opname.startswith(LOADS_OF_NAMES):
        return ()
    return root.argval[-depth:][:1] if isinstance(root.argval, tuple) else (root.argval,)
