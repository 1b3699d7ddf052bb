"""The `rng` that a Numba conditional gets: `RANDOM` from a kernel, or a `Generator` from Python.

Both give Numba's own draws, except at parameters where those are wrong. The Generator also has the
draws that Numba offers only in `np.random`. Numba's own types and functions are left as they are.
"""

# mypy: allow-untyped-decorators

import sys
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba import extending, types

from bootmix.mcmc._numba import draws as _numba_draws

# For each draw: its parameters, and when ours must be used in place of Numba's.
CORRECTED = {
    "beta": ("a, b", "min(a, b) > 0 and not 0.06 < max(a, b) < HUGE"),
    "binomial": ("n, p", "n > 10**9 and 0 < p < 1 and (n > HUGE or n * min(p, 1 - p) <= 30)"),
    "chisquare": ("df", "df > HUGE"),
    "f": ("dfnum, dfden", "max(dfnum, dfden) > HUGE"),
    "gamma": ("shape, scale", "min(shape, scale) >= 0 and (shape > HUGE or shape * scale == 0)"),
    "geometric": ("p", "0 < p < 1e-9"),
    "negative_binomial": ("n, p", "n > 0 and 0 < p <= 1 and (p == 1 or n > HUGE * p)"),
    "poisson": ("lam", "lam > HUGE"),
    "standard_gamma": ("shape", "shape > HUGE or shape == 0"),
    "wald": (
        "mean, scale",
        "min(mean, scale) > 0 and not (mean < 1e4 * scale and 1e-100 < mean < 1e100)",
    ),
}
# A Generator's defaults. `np.random` has them only in a call without `size`.
DEFAULTS = {"gamma": "shape, scale=1.0", "poisson": "lam=1.0"}
# Ours at any parameters, with the length of each draw's own axis.
REPLACED = {
    "dirichlet": ("alpha", "(len(alpha),)"),
    "multinomial": ("n, pvals", "(len(pvals),)"),
    "vonmises": ("mu, kappa", "()"),
}
# Those that a Generator takes from `np.random`, after seeding it: the parameters and the call.
BORROWED = {
    "gumbel": ("loc, scale, size=None", "gumbel(loc, scale, size)"),
    "hypergeometric": (
        "ngood, nbad, nsample, size=None",
        "hypergeometric(ngood, nbad, nsample, size)",
    ),
    "rand": ("*size", "rand(*size)"),
    "randint": ("low, high=None, size=None", "randint(*bounds(low, high), size)"),
    "randn": ("*size", "randn(*size)"),
    **dict.fromkeys(["random_sample", "ranf", "sample"], ("size=None", "random(size)")),
}

# Numba compiles a module's attributes as constants. It pickles a cached function's argument types,
# and a module by its name.
RANDOM = sys.modules[f"{__name__}.random"] = ModuleType(f"{__name__}.random")
vars(RANDOM).update({name: getattr(np.random, name) for name in np.random.__all__})


class Generator(np.random.Generator):
    """Numba sees it as a `GeneratorType`."""


PLAIN = numba.typeof(np.random.default_rng(0))


class GeneratorType(type(PLAIN)):  # type: ignore[misc]
    """It inherits the methods of Numba's type, and passes for that in an explicit signature."""

    def __init__(self) -> None:
        super().__init__("Generator")
        self.name = "bootmix.Generator"

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return numba.core.typeconv.Conversion.safe if other == PLAIN else None


EXTENDED = GeneratorType()
extending.typeof_impl.register(Generator)(lambda value, context: EXTENDED)
extending.register_model(GeneratorType)(lambda models, _: models.lookup(PLAIN))
extending.unbox(GeneratorType)(lambda _, value, context: context.unbox(PLAIN, value))
extending.box(GeneratorType)(lambda _, value, context: context.box(PLAIN, value))
extending.lower_cast(GeneratorType, type(PLAIN))(lambda context, builder, _, to, value: value)


@extending.intrinsic
def plain(context: Any, rng: Any) -> Any:
    """The same generator with Numba's own methods."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, PLAIN, args[0])
        return args[0]

    return PLAIN(PLAIN), lower


def bounds(low: Any, high: Any) -> Any:
    """The two ends that `randint` or `integers` was given, or else 0 and the one."""


@extending.overload(bounds, strict=False)
def _bounds(low: Any, high: Any) -> Any:
    return (lambda low, high: (0, low)) if _is_none(high) else lambda low, high: (low, high)


def _is_none(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


@extending.overload_method(GeneratorType, "choice", strict=False)
def _choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    """Numba has it only in `np.random`, and without `p`."""

    def uniform(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        np.random.seed(plain(rng).integers(0, 2**32))
        return np.random.choice(a, size, replace)

    def of_range(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return _numba_draws.categorical(plain(rng), a, size, replace, p)

    def of_array(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        indices = _numba_draws.categorical(plain(rng), len(a), size, replace, p)
        return np.take(np.asarray(a), indices)

    return uniform if _is_none(p) else of_range if isinstance(a, types.Integer) else of_array


def explained(function: Any, *args: Any) -> Any:
    """Call a conditional. If Numba cannot compile one of its draws, say what it can."""
    try:
        return function(*args)
    except numba.TypingError as error:
        if EXTENDED.name not in str(error):
            raise
        raise TypeError(
            f"Numba cannot compile the conditional {function.__name__}; its reason is above. In an "
            "@njit conditional, `rng` has the draws of NumPy's Generator, with numbers for the "
            "parameters, except multivariate_normal, multivariate_hypergeometric, permuted and "
            "bytes. For a multivariate normal, use "
            "mean + np.linalg.cholesky(cov) @ rng.standard_normal(len(mean)). For any other draw, "
            "remove @njit."
        ) from error


def shape_of(size: Any) -> Any:
    """`size` as a tuple."""


@extending.overload(shape_of, strict=False)
def _shape_of(size: Any) -> Any:
    return (lambda size: (size,)) if isinstance(size, types.Integer) else lambda size: size


# Numba matches arguments to a function's written signature, so each draw's source is written out.
# It picks an implementation by calling `choose` with the types of the arguments.
DRAW = """
def one({signature}):
    rng = {source}
    return {own} if {when} else {native}

def many({signature}):
    rng = {source}
    if not ({when}):
        return {native_many}
    out = np.empty(shape_of(size) + {axis}, {dtype})
    for index in np.ndindex(shape_of(size)):
        out[index] = {own}
    return out

def choose({signature}):
    return one if _is_none({size}) else many
"""
METHOD = """
def one(generator, {signature}):
    {body}

def choose(generator, {signature}):
    return one
"""
COUNTS = ("binomial", "geometric", "multinomial", "negative_binomial", "poisson")


def _chooser(source: str, **names: Any) -> Any:
    names = vars(_numba_draws) | globals() | names
    exec(source, names)
    return names["choose"]


def _draw(name: str, signature: str, for_generator: bool) -> Any:
    if name in CORRECTED:
        (parameters, when), axis = CORRECTED[name], "()"
    else:
        (parameters, axis), when = REPLACED[name], ""
    own = "gamma(rng, shape, 1.0)" if name == "standard_gamma" else f"{name}(rng, {parameters})"
    source = DRAW.format(
        signature="generator, " * for_generator + signature,
        source="plain(generator)" if for_generator else "np.random",
        own=own,
        when=when or "True",
        native=f"rng.{name}({parameters})" if when else own,
        native_many=f"rng.{name}({parameters}, size)" if when else "None",
        axis=axis,
        dtype="np.int64" if name in COUNTS else "np.float64",
        size="size" if "size" in signature else "None",
    )
    beta = _numba_draws.beta_by_powers if for_generator else _numba_draws.beta_by_gammas
    return _chooser(source, beta=beta, scale=1.0, lam=1.0)


def _register(name: str, parameters: str) -> None:
    def draw(*args: Any, **kwargs: Any) -> Any:
        return getattr(np.random, name)(*args, **kwargs)

    # Exactly the calls that `np.random` takes: any other sends the conditional through Python.
    setattr(RANDOM, name, draw)
    shortest = {"gamma": ["shape"], "poisson": [""]}.get(name, [])
    for signature in [parameters, f"{parameters}, size", *shortest]:
        extending.overload(draw)(_draw(name, signature, for_generator=False))
    if name != "standard_gamma":  # a Generator's is NumPy's, and takes a `dtype`
        signature = f"{DEFAULTS.get(name, parameters)}, size=None"
        extending.overload_method(GeneratorType, name)(_draw(name, signature, for_generator=True))


def _add_method(name: str, signature: str, *statements: str) -> None:
    source = METHOD.format(signature=signature, body="\n    ".join(statements))
    extending.overload_method(GeneratorType, name)(_chooser(source))


for _name, (_parameters, _) in (CORRECTED | REPLACED).items():
    _register(_name, _parameters)
for _name, (_signature, _call) in BORROWED.items():
    _seed = "np.random.seed(plain(generator).integers(0, 2**32))"
    _add_method(_name, _signature, _seed, f"return np.random.{_call}")
_add_method(  # Numba's own needs both ends
    "integers",
    "low, high=None, size=None, dtype=np.int64, endpoint=False",
    "return plain(generator).integers(*bounds(low, high), size, dtype, endpoint)",
)
