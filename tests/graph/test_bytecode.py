"""The reader of bytecode finds the same in every version of Python."""

import pytest

from bootmix._graph.recorder.bytecode import read


def facts_of(body):
    """Its lines are parted by semicolons. `held` is a variable of its closure."""
    lines = "".join(f"\n  {line}" for line in body.split("; "))
    exec(f"import os\ndef outer(held):\n def f(x, own=[]):{lines}\n return f", names := {})
    return read(names["outer"](0).__code__)


@pytest.mark.parametrize(
    "body",
    [
        "return [v * w for v in x for w in own], {v: 1 for v in x}, sum(v for v in x)",
        "return all(v for v in x), any(v for v in x), tuple(v for v in x)",
        "with A(), B() as b:;  yield b",
        "return x is None, None is not x, x.a is None, (x if own else held) is None",
        "a = {}; a[x] = 1; a[x] += own; a[1:2] = x; a[x:own] = x; del a[x]; a.update(x)",
        "a = []; a[own] = x; b = a; b[x][own] = x",
        "a = G(x); a.b = x; a.b += 1",
        "return G(x).pop(), G.a(x).sort(), x.sample.mean(), x['error']",
        "n = 0; def g():;  nonlocal n;  n += 1; return g",
        "def g(own):;  own.append(1); return g",
        "def g(a: int) -> float: return a",
        "assert x, f'{x!r}'; return f'{x:.2f}'",
        "if x:;  text = f'{x.__class__} {x!r}';  raise E(text); return 1",
        "match x:;  case 'a' | 1: return 1;  case None: return 2",
    ],
)
def test_harmless_code(body):
    facts = facts_of(body)
    assert not facts.obstacles and not facts.changes


@pytest.mark.parametrize("name", ["G", "held", "own"])
@pytest.mark.parametrize(
    "body",
    [
        "{}[x] = 1",
        "{}[x] = x",
        "{}[x] += G(x)",
        "{}[G(x)] = x",
        "{}[1:2] = x",
        "{}[x:] *= 2",
        "{}[x:, 0] -= x",
        "del {}[x]",
        "{}.a[x].b[0] = x",
        "y = x + 1; {}.append(y)",
        "return x + {}.a.pop()",
        "{}.update(*x)",
        "return [{}.add(v) for v in x]",
        "return lambda: {}.clear()",
        "x, {}[0] = x",
    ],
)
def test_changes(body, name):
    changes = facts_of(body.format(name)).changes
    assert [(one.name, one.is_global) for one in changes] == [(name, name == "G")]


@pytest.mark.parametrize(
    ("body", "what"),
    [
        ("try: return 1 / x; except E: return 0", "`try`"),
        ("try: return 1 / x; except: return 0", "`try`"),
        ("try: y = 1 / x; except* E: pass", "`try`"),
        ("return x is own", "`is`"),
        ("return x is True", "`is True`"),
        ("return f'{x!r}'", "text"),
        ("return x.__class__", "`.__class__`"),
        ("return x.sample(3)", "random"),
        ("return x.sample(**own)", "random"),
        ("global G; G = 1", "`G`"),
        ("nonlocal held; held = 1", "`held`"),
        ("x.a = 1", "`.a`"),
        ("a = G; a.b += 1", "`.b`"),
        ("with G.errstate(all='raise'): return x", "errors"),
        ("match x:;  case float(): return 1", "`match`"),
    ],
)
def test_obstacles(body, what):
    assert what in facts_of(body).obstacles[0].what


def test_imports_keep_their_dots_and_lines():
    assert facts_of("import a.b; from ..c import d").imports == {"a.b": 4, "..c": 5}
