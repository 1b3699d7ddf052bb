"""Read one function's bytecode for the names that it uses, and for what a recording cannot show."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

# This is harmless unless the recording makes a stand-in for one of Python's own truth values.
IS_TRUE = "compares with `is True` or `is False`"
HAS_TRY = "has a `try` statement"
PROBING_ATTRIBUTES = {"__class__", "__dict__", "__getattribute__", "__instancecheck__"}
RANDOM_METHODS = {"sample", "resample"}
CHANGING_METHODS = set(
    """add append appendleft clear discard extend fill insert partial_fit pop popitem popleft put
    remove reverse setdefault sort update write""".split()  # noqa: SIM905
)
WARNING_SETTINGS = {"errstate", "simplefilter", "filterwarnings", "catch_warnings"}
LOADS_OF_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
LOADS_OF_NAMES = "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"
# How deep in the stack each of these finds the object that it changes.
STORES = {
    "STORE_ATTR": 1,
    "DELETE_ATTR": 1,
    "STORE_SUBSCR": 2,
    "DELETE_SUBSCR": 2,
    "STORE_SLICE": 3,
}
JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Step(NamedTuple):
    """An instruction, in a form that is the same in every version of Python."""

    operation: str
    argument: Any
    effect: int  # on the depth of the stack
    line: int
    only_raises: bool  # whether a `raise` follows with no branch between


class Obstacle(NamedTuple):
    what: str
    line: int
    unless_enum: str = ""  # the obstacle is none if this global name is an enumeration


class Change(NamedTuple):
    """A store in the object that a name leads to, or a call of a method that changes it."""

    name: str
    is_global: bool  # if not, it is a parameter or a variable of the closure
    attribute: str  # the one that it sets, if it does
    line: int


class CodeFacts(NamedTuple):
    """Of a function, with those nested in it."""

    global_names: dict[str, int]  # each with the first line that uses it
    message_names: frozenset[str]  # those of them that serve only to raise an error
    assigned_names: frozenset[str]  # its own variables that it gives a value
    attributes: frozenset[str]
    imports: dict[str, int]  # with their leading dots, and their lines
    changes: list[Change]
    obstacles: list[Obstacle]


@lru_cache(maxsize=1024)
def read(code: CodeType) -> CodeFacts:
    global_names: dict[str, int] = {}
    imports: dict[str, int] = {}
    attributes, working_names, assigned, changes, obstacles = set(), set(), set(), [], []
    for inner in _nested(code):
        steps = _steps(inner)
        for place, (operation, name, _, line, only_raises) in enumerate(steps):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                global_names.setdefault(name, line)
                working_names.update([] if only_raises else [name])
            elif operation in (*LOADS_OF_ATTRIBUTES, "IMPORT_FROM"):
                attributes.add(name)
            elif operation in ("STORE_FAST", "STORE_DEREF"):
                assigned.add(name)
            elif operation == "IMPORT_NAME":
                imports.setdefault("." * steps[place - 2].argument + name, line)
            if operation == "IS_OP":
                obstacles += _identity_test(steps, place)
            elif what := _effect(code, inner, steps, place) or _probe(steps, place):
                obstacles.append(Obstacle(what, line))
            changes += _change(code, inner, steps, place)
    names = frozenset(global_names) - working_names, frozenset(assigned), frozenset(attributes)
    return CodeFacts(global_names, *names, imports, changes, obstacles)


@lru_cache(maxsize=1024)
def without_handlers(code: CodeType) -> CodeType:
    """If it has a `try` statement, a copy in which every exception passes through."""
    if all(obstacle.what != HAS_TRY for obstacle in read(code).obstacles):
        return code
    inner = [without_handlers(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return code.replace(co_exceptiontable=b"", co_consts=tuple(inner))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _steps(code: CodeType) -> list[Step]:
    steps: list[Step] = []
    only_raises = False
    for one in reversed(list(dis.get_instructions(code))):
        operation = one.opname.replace("_BORROW", "").removesuffix("_CHECK")
        line = (one.positions and one.positions.lineno) or code.co_firstlineno
        ends_block = one.opcode in JUMPS or operation.startswith(("RETURN", "YIELD", "RERAISE"))
        only_raises = operation == "RAISE_VARARGS" or (only_raises and not ends_block)
        effect = dis.stack_effect(one.opcode, one.arg, jump=False)
        if operation.count("_FAST") == 2:  # Python 3.13 joins two loads or stores into one
            first, second, _ = operation.replace("_FAST_", "_FAST").split("_FAST")
            for verb, name in [(second, one.argval[1]), (first, one.argval[0])]:
                effect = 1 if verb == "LOAD" else -1
                steps.append(Step(f"{verb}_FAST", name, effect, line, only_raises))
        elif operation == "LOAD_ATTR" and effect == 1:
            steps.append(Step("LOAD_METHOD", one.argval, effect, line, only_raises))
        elif operation == "FORMAT_VALUE" and (one.arg or 0) & 2:  # as by `!r`
            steps.append(Step("CONVERT_VALUE", None, effect, line, only_raises))
        elif operation != "EXTENDED_ARG":
            steps.append(Step(operation, one.argval, effect, line, only_raises))
    return steps[::-1]


def _identity_test(steps: list[Step], place: int) -> list[Obstacle]:
    before, last, one = steps[place - 2 : place + 1]
    if last.operation == "LOAD_COMMON_CONSTANT":  # Python 3.14 checks that `all` is its own
        return []
    operands = [last, before] if last.operation in LOADS_OF_NAMES else [last]
    constants = {repr(load.argument) for load in operands if load.operation == "LOAD_CONST"}
    if "None" in constants:
        return []
    if constants & {"True", "False"}:
        return [Obstacle(IS_TRUE, one.line)]
    is_member = (before.operation, last.operation) == ("LOAD_GLOBAL", "LOAD_ATTR")
    return [Obstacle("compares with `is`", one.line, before.argument if is_member else "")]


def _probe(steps: list[Step], place: int) -> str:
    """How it may tell a stand-in from an array. That does not matter on the way to an error."""
    operation, name, _, _, only_raises = steps[place]
    if only_raises:
        return ""
    if operation in ("MATCH_CLASS", "MATCH_SEQUENCE"):
        return "tests a type with `match`"
    if operation in LOADS_OF_ATTRIBUTES and name in PROBING_ATTRIBUTES:
        return f"looks at `.{name}`"
    return "turns a value into text" if operation == "CONVERT_VALUE" else ""


def _effect(code: CodeType, inner: CodeType, steps: list[Step], place: int) -> str:
    """What it may do besides computing. The steps are of `inner`, which is within `code`."""
    operation, name = steps[place][:2]
    # A `with` statement has a handler too, which begins with an instruction of its own.
    if steps[place - 1].operation == "PUSH_EXC_INFO" and operation != "WITH_EXCEPT_START":
        return HAS_TRY
    if operation in LOADS_OF_ATTRIBUTES and (name == "rvs" or name in RANDOM_METHODS):
        # A method that is called with `*` or `**` is loaded as any other attribute is.
        has_stars = any(x.operation == "CALL_FUNCTION_EX" for x in steps)
        if name == "rvs" or operation == "LOAD_METHOD" or has_stars:
            return f"calls `.{name}`, which may draw random numbers"
    if operation in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
        operation == "STORE_DEREF" and name in code.co_freevars and name in inner.co_freevars
    ):
        return f"stores a value in `{name}`, which is not its own"
    if operation == "STORE_ATTR":
        root = _root(steps, place, 1)
        is_self = root is not None and root.argument == "self"
        if not (is_self or (root and _is_made_here(inner, steps, root))):
            return f"stores a value in `.{name}` of an object"
    if operation == "LOAD_CONST" and type(name) is str and name in ("raise", "error"):
        return "may turn warnings into errors" if WARNING_SETTINGS & set(inner.co_names) else ""
    return ""


def _parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _is_made_here(code: CodeType, steps: list[Step], load: Step) -> bool:
    """Whether it loads a local variable that only ever holds the result of a call."""
    if load.operation != "LOAD_FAST" or load.argument in _parameters(code):
        return False
    stores = [at for at, one in enumerate(steps) if one[:2] == ("STORE_FAST", load.argument)]
    return all(steps[at - 1].operation.startswith("CALL") for at in stores)


def _root(steps: list[Step], place: int, depth: int) -> Step | None:
    """The load of `name`, if what lies at that depth in the stack is like `name.a[b]`."""
    # In `a[b] += 1` the value lies above the container, until a SWAP puts it below.
    depth += steps[place - 1].operation == "SWAP"
    while depth > 0 < place:
        place -= 1
        if depth == 1 and steps[place].operation.startswith("CALL"):
            return None
        depth -= steps[place].effect
    return steps[place] if steps[place].operation in LOADS_OF_NAMES else None


def _change(code: CodeType, inner: CodeType, steps: list[Step], place: int) -> list[Change]:
    """What this step may change in place, unless a local variable leads to that."""
    operation, name, _, line, _ = steps[place]
    if not (operation in STORES or (operation in LOADS_OF_ATTRIBUTES and name in CHANGING_METHODS)):
        return []
    if (root := _root(steps, place, STORES.get(operation, 1))) is None:
        return []
    is_global = root.operation == "LOAD_GLOBAL"
    is_shared = inner is code or root.argument in inner.co_freevars
    if not (is_global or (is_shared and root.argument in (*_parameters(code), *code.co_freevars))):
        return []
    return [Change(root.argument, is_global, name if operation == "STORE_ATTR" else "", line)]
