"""`gibbs`."""

from contextlib import suppress
from functools import partial
from time import perf_counter
from types import FunctionType
from typing import Any, NoReturn, Self

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels import gibbs as kernel
from bootmix._core.seeds import Seed, scipy_seeding
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._driver.chains import Plan
from bootmix.mcmc._driver.sampler import (
    GENERATOR_WORDS,
    PADDING,
    Sampler,
    Schedule,
    chain_generators,
    generator_rows,
    generators_from,
)
from bootmix.mcmc._driver.target import Compiled, Target, is_numba, picklable, require_finite
from bootmix.mcmc._numba.threads import turn, usable_threads
from bootmix.mcmc._trace import Trace


@scipy_seeding
def gibbs(
    conditionals: Any,
    x0: Any,
    n_draws: int,
    *,
    log_density: Any = None,
    scan: str = "systematic",
    n_chains: int = 4,
    n_warmup: int = 1000,
    thin: int = 1,
    args: Any = (),
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Trace:
    """Draw from a joint distribution through its full conditionals.

    Parameters
    ----------
    conditionals : sequence
        A function for each coordinate, or pairs ``(indices, function)`` for blocks.
        ``function(x, rng, *args)`` returns new values for its block, given the whole vector x.
        None in its place asks for Metropolis steps. If all are Numba ``@njit`` functions, they run
        on all threads, provided that they use only the draws of Numba's ``np.random``.
    x0 : float or array of shape (d,) or (n_chains, d)
    n_draws : int
        Sweeps kept for each chain.
    log_density : callable, optional
        The joint ``log_density(x, *args)``, which Metropolis steps need.
    scan : {"systematic", "random"}, default "systematic"
        A sweep updates each block in turn, or as many blocks chosen at random.
    n_chains, n_warmup, thin, args, rng, progress, checkpoint
        As for `metropolis_hastings`.

    Returns
    -------
    Trace
        With the block "x". Its `acceptance_rate` is that of the Metropolis steps, if any.

    Examples
    --------
    A normal pair with correlation 0.6:

    >>> import numpy as np
    >>> from bootmix.mcmc import gibbs
    >>> first = lambda x, rng: rng.normal(0.6 * x[1], 0.8)
    >>> second = lambda x, rng: rng.normal(0.6 * x[0], 0.8)
    >>> trace = gibbs([first, second], [0, 0], 5000, rng=0)
    >>> print(np.prod(trace.draws, axis=2).mean().round(1))
    0.6
    """
    if scan not in ("systematic", "random"):
        raise ValueError(f"`scan` must be 'systematic' or 'random', not {scan!r}.")
    plan = Plan(n_draws, n_chains, n_warmup, thin, progress)
    starts = plan.starts(x0)
    d = starts.shape[1]
    draws = plan.allocate(d)
    blocks = _blocks(conditionals, d)
    layout = [(indices, function is None) for indices, function in blocks]
    data = {"x0": starts, "args": args, "scan": scan, "conditionals": layout}
    with plan.begin("gibbs", rng, checkpoint, **data) as seed:
        sampler = _Sampler(blocks, log_density, args, starts, seed, scan == "random")
        plan.run(sampler, draws)
    tried, accepted = sampler.state[:, :2].T
    rate = np.divide(accepted, tried, out=np.ones(len(tried)), where=tried > 0)
    return plan.trace(sampler, draws, rate * plan.n_draws * plan.thin, {"x": (d,)})


def _blocks(conditionals: Any, d: int) -> list[tuple[Array, Any]]:
    blocks = []
    for j, entry in enumerate([conditionals] if callable(conditionals) else conditionals):
        indices, function = entry if type(entry) in (tuple, list) else (j, entry)
        if not (function is None or callable(function)):
            raise TypeError(f"A conditional must be callable or None, not {function!r:.60}.")
        try:
            blocks.append(
                (
                    np.arange(d)[indices if isinstance(indices, slice) else np.atleast_1d(indices)],
                    function,
                )
            )
        except IndexError:
            raise ValueError(
                f"`conditionals` updates {indices}, but `x0` has {d} values."
            ) from None
        if not 0 < len(blocks[-1][0]) == len(set(blocks[-1][0])):
            raise ValueError(f"The block {indices} of `conditionals` is empty or repeats an index.")
    if missed := sorted(set(range(d)).difference(*(indices for indices, _ in blocks))):
        raise ValueError(f"`conditionals` never updates the coordinates {missed}.")
    return blocks


def _call(function: Any, x: Array, generator: np.random.Generator, args: Any) -> Any:
    if type(function) is FunctionType or not is_numba(function):
        return function(x, generator, *args)
    from bootmix.mcmc._numba.generator import Generator, explained

    return explained(function, x, Generator(generator.bit_generator), *args)


class _Sampler(Sampler):
    """The chains' state, as mcmc/gibbs.pyx reads it."""

    def __init__(
        self,
        blocks: list[tuple[Array, Any]],
        log_density: Any,
        args: Any,
        starts: Array,
        seed: Seed,
        random_scan: bool,
    ) -> None:
        self.blocks, self.seed, self.random_scan = blocks, seed, random_scan
        self.args = args if isinstance(args, tuple | list) else (args,)
        self.members = np.concatenate([indices for indices, _ in blocks])
        self.starts = np.cumsum([0, *(len(indices) for indices, _ in blocks)])
        self.metropolis = np.array([function is None for _, function in blocks], np.uint8)
        d = starts.shape[1]
        words = generator_rows(chain_generators(seed, len(starts)))
        self.load(np.hstack([np.zeros((len(starts), 2)), starts, np.ones_like(starts), words]))
        if log_density is not None:
            self.density = Target(log_density, args, vectorized=False)
            self.density.check_starts(starts)
        elif self.metropolis.any():
            raise ValueError("A block without a conditional needs `log_density`.")
        # Numba's generator is seeded once a segment, which takes microseconds; a batch is whole
        # segments. The size of the problem decides their length, so that the clock cannot.
        size = d + sum(getattr(value, "size", 1) for value in self.args)
        self.segment = 64 if size < 2000 else 1
        self.parallel: bool | None = None
        self.compiled = self._compile()
        if self.compiled:
            self.granule = self.segment
        else:
            self.seconds = 1e-4 * len(blocks)

    def __getstate__(self) -> dict[str, Any]:
        blocks = [(indices, picklable(function)) for indices, function in self.blocks]
        return vars(self) | {"blocks": blocks, "_memory": None}

    def __copy__(self) -> Self:
        """In this process, the compiled functions stay where they are."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if hasattr(self, "density") and not self.density.compiled["address"]:
            self.density.prepare(self.x[0])
        self.compiled = self.compiled and self._compile()

    def save(self) -> Array:
        return np.hstack(
            [self.state[:, : 2 + 2 * self.x.shape[1]], generator_rows(self.generators)]
        )

    def load(self, rows: Array) -> None:
        own, words = np.hsplit(rows, [-GENERATOR_WORDS])
        d = own.shape[1] // 2 - 1
        self.state = np.pad(own, [(0, 0), (0, 2 * d + PADDING)])
        self.x, _, _, self.values = (self.state[:, 2 + i * d :][:, :d] for i in range(4))
        self.generators = generators_from(words)
        self.error: BaseException | None = None

    def advance(self, schedule: Schedule, draws: Array, threads: int) -> None:
        with turn(self.parallel):
            kernel.advance(self, schedule, draws, usable_threads(self.parallel, threads))

    def frozen(self, still: Array, last: Array) -> str:
        for indices, function in self.blocks:
            if function is None and (stuck := indices[still[:, indices].any(axis=0)]).size:
                return f"x[{stuck[0]}] is stuck: Metropolis steps never moved it. Is it discrete?"
        # A conditional may well give a constant, but not one that follows the start of the chain.
        everywhere, x = np.asarray(still.all(axis=0)), last[0]
        nudged = np.where(everywhere, np.nextafter(x, np.inf), x)
        for block, (indices, function) in enumerate(self.blocks):
            if function is not None and everywhere[indices].any():
                with turn(self.parallel), suppress(Exception):  # it need not accept that point
                    drawn = self._draw(nudged, block, np.random.default_rng(0))
                    if (stuck := indices[everywhere[indices] & (drawn == nudged[indices])]).size:
                        return (
                            f"x[{stuck[0]}] is stuck: conditional {block} only hands back the "
                            "value that it was given. To fix a parameter, return a constant."
                        )
        return ""

    def call(self, chain: int, block: int) -> float:
        """From the kernel: the density if `block` is -1, or else draw that block into `values`."""
        if block < 0:
            return float(np.asarray(self.density(self.x[chain].copy())).item())
        self.values[chain, : len(self.blocks[block][0])] = self._draw(
            self.x[chain], block, self.generators[chain]
        )
        return 0.0

    def refuse(self, chain: int, block: int, first_chain: int) -> NoReturn:
        if self.error:
            raise self.error
        where, x = f"chain {first_chain + chain}", self.x[chain]
        if not self.metropolis[block]:
            if self.compiled:  # a call from Python raises what the compiled one could not
                self._draw(x, block, self.generators[chain])
            raise ValueError(
                f"Conditional {block} failed, or drew NaN or infinity, for {where} at {x}. "
                "If the chain has run off, the joint density is improper."
            )
        require_finite(where, x)
        if (value := self.call(chain, -1)) == -np.inf:
            raise ValueError(
                f"The conditionals took {where} to {x}, outside the density's support."
            )
        self.density.refuse(where, x, value)

    def _draw(self, x: Array, block: int, generator: np.random.Generator) -> Any:
        indices, function = self.blocks[block]
        values = _call(function, x.copy(), generator, self.args)
        if isinstance(values, float) and len(indices) == 1:
            return values
        values = numeric_array(values, f"The result of conditional {block}").ravel()
        if len(values) != len(indices):
            raise ValueError(
                f"Conditional {block} must return {len(indices)} values, not {len(values)}."
            )
        return values

    def _compile(self) -> list[Compiled] | None:
        if not all(function is None or is_numba(function) for _, function in self.blocks):
            return None
        from bootmix.mcmc._numba.wrappers import Wrapped, seeding, wrap

        self._memory, self.seeding, self.seconds = [], 0, 0.0
        for indices, function in self.blocks:
            if function is None:
                self._memory.append(Wrapped(self.density.compiled, self.density.parallel))
                self.seconds += self.density.seconds * (1 + len(indices))
                continue
            trial = partial(_call, function, self.x[0].copy(), np.random.default_rng(0), self.args)
            with turn(not function.overloads or None):
                size = len(indices) if np.ndim(trial()) or len(indices) > 1 else 0
                began = perf_counter()
                trial()
            self.seconds += max(perf_counter() - began - 5e-5, 1e-7)  # less the cost of the call
            self._memory.append(wrap(function, self.args, {}, size))
            self.seeding = seeding().address
        if not all(wrapped.compiled["address"] for wrapped in self._memory):
            return None
        kinds = {wrapped.parallel for wrapped in self._memory}
        self.parallel = True in kinds or (None if None in kinds else False)
        return [wrapped.compiled for wrapped in self._memory]
