"""`gibbs`."""

from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.gibbs import gibbs_sweeps
from bootmix._core.seeds import Seed, scipy_seeding
from bootmix._graph.functions.engine import Engine
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._driver.chains import ChainRunner, chain_generators
from bootmix.mcmc._driver.starts import Start, read_start
from bootmix.mcmc._driver.state import Kept, Sampler, Schedule, new_state, numeric_fields
from bootmix.mcmc._driver.target import IN_PYTHON, Target, UserFunction, is_numba, require_finite
from bootmix.mcmc._trace import Trace

SEEDING_INTERVAL = 64  # sweeps
# As the struct Block of mcmc/gibbs.pyx.
BLOCK = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "has_conditional")]
    + [(name, np.uintp) for name in ("address", "data")]
)


@scipy_seeding
@with_shared_text
def gibbs(
    conditionals: Any,
    x0: Any,
    n_draws: int,
    *,
    log_density: Any = None,
    scan: str = "systematic",
    n_chains: int = 4,
    n_warmup: int | None = None,
    thin: int = 1,
    args: Any = (),
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
    engine: str = "auto",
) -> Trace:
    """Draw from a joint distribution by drawing each part in turn, given all the others.

    Parameters
    ----------
    conditionals : sequence
        A function for each coordinate, or pairs ``(indices, function)`` for blocks of coordinates.
        ``function(x, rng, *args)`` is given the whole vector and a Generator, and returns new
        values for its block. Put None in place of a function to update that block by Metropolis
        steps. If all are Numba ``@njit`` functions, they run on all threads, provided that they use
        only the draws that Numba's ``np.random`` has.
    x0 : float, array_like of shape (d,) or (n_chains, d), or Trace
        Where the chains start. Give a trace to continue its chains.
    {n_draws}
    log_density : callable, optional
        The joint log density, ``log_density(x, *args)``, which Metropolis steps need. A function in
        plain NumPy and SciPy is compiled.
    scan : {"systematic", "random"}, default "systematic"
        Whether a step, called a sweep, updates each block in turn, or as many blocks chosen at
        random.
    {n_chains}
    n_warmup : int, optional
        The number of sweeps to discard first. The default is 1,000, or 0 when continuing a trace.
    {thin}
    args : tuple, default ()
        More positional arguments for the conditionals and `log_density`, such as the data.
    {running}
    engine : {"auto", "compiled", "python"}, default "auto"
        Where the functions run. "auto" uses compiled code if it can. "compiled" raises an error if
        the density of the Metropolis steps cannot be compiled or, without such steps, if the
        conditionals cannot.

    Returns
    -------
    Trace
        The draws, as the block "x". Its `acceptance_rate` is that of the Metropolis steps, if there
        are any, and its `engine` is where they ran.

    {convergence_warning}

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
    start = read_start("gibbs", x0, None, n_chains)
    if not start.parameters.is_plain:
        raise TypeError(
            "`gibbs` takes a vector for `x0`, with neither names nor bounds. Pass an array, and "
            "index it in the conditionals."
        )
    if n_warmup is None:
        n_warmup = 0 if start.ending else 1000
    starts, first_step = start.points, -(-start.first_step // SEEDING_INTERVAL) * SEEDING_INTERVAL
    runner = ChainRunner(n_draws, len(starts), n_warmup, thin, progress, first_step)
    runner.allocate(start.parameters.blocks)
    blocks = _checked_blocks(conditionals, starts.shape[1], args)
    layout = [(block.indices, block.function is None) for block in blocks]
    data = {"x0": starts, "args": args, "scan": scan, "conditionals": layout}
    n_calls = sum(1 + len(block.indices) for block in blocks if block.function is None)
    chosen = runner.engine(engine, checkpoint, n_calls)
    with runner.begin("gibbs", rng, checkpoint, **data) as seed:
        own = chosen if n_calls else None  # without Metropolis steps, it only checks the starts
        density = None if log_density is None else Target(log_density, args, False, engine=own)
        sampler = GibbsSampler(blocks, density, start, seed, scan == "random", chosen)
        runner.run(sampler)
    tried, accepted = sampler.state["tried"], sampler.state["accepted"]
    rate = np.divide(accepted, tried, out=np.ones(len(tried)), where=tried > 0)
    return runner.trace(sampler, rate * runner.n_draws * runner.thin)


class Block(UserFunction):
    """Some coordinates with their conditional, or with None if they take Metropolis steps."""

    def __init__(self, number: int, indices: Array, function: Any, args: Any) -> None:
        super().__init__(function, args)
        self.number, self.indices, self.is_numba = number, indices, is_numba(function)

    def _call_numba(self, x: Array, rng: np.random.Generator) -> Any:
        from bootmix.mcmc._numba.generator import Generator, explained

        return explained(self.function, x, Generator(rng.bit_generator), *self.args)

    def draw(self, x: Array, rng: np.random.Generator) -> Any:
        x, size = x.copy(), len(self.indices)
        values = self._call_numba(x, rng) if self.is_numba else self.function(x, rng, *self.args)
        if isinstance(values, float) and size == 1:
            return values
        values = numeric_array(values, f"The result of conditional {self.number}").ravel()
        if (count := len(values)) != size:
            raise ValueError(
                f"Conditional {self.number} must return {size} values, not {count}. Return one for "
                "each index of its block in `conditionals`."
            )
        return values

    def prepare(self, x: Array) -> None:
        """Wrap its Numba function, and time one call at the point `x`."""
        trial = partial(self._call_numba, x.copy(), np.random.default_rng(0))
        with self.turn():
            self.block_size = len(self.indices) if np.ndim(trial()) or len(self.indices) > 1 else 0
            began = perf_counter()
            trial()
        self.seconds = max(perf_counter() - began - 5e-5, 1e-7)  # less the cost of the call
        self.compile()


def _checked_blocks(conditionals: Any, d: int, args: Any) -> list[Block]:
    blocks = []
    for j, entry in enumerate([conditionals] if callable(conditionals) else conditionals):
        given, function = entry if type(entry) in (tuple, list) else (j, entry)
        if not (function is None or callable(function)):
            raise TypeError(
                f"A conditional must be callable or None, but entry {j} of `conditionals` has "
                f"{function!r:.60}."
            )
        try:
            indices = np.arange(d)[given if isinstance(given, slice) else np.atleast_1d(given)]
        except IndexError:
            raise ValueError(
                f"`conditionals` updates {given}, but `x0` has {d} values. Use indices from 0 to "
                f"{d - 1}, or give `x0` a value for every coordinate."
            ) from None
        if not 0 < len(indices) == len(set(indices)):
            raise ValueError(
                f"The block {given} of `conditionals` is empty or repeats an index. List each of "
                "its coordinates once."
            )
        blocks.append(Block(j, indices, function, args))
    if missed := sorted(set(range(d)).difference(*(block.indices for block in blocks))):
        raise ValueError(
            f"`conditionals` never updates the coordinates {missed}. Add a conditional for them, "
            "or None to update them by Metropolis steps."
        )
    return blocks


class GibbsSampler(Sampler):
    name = "gibbs"
    lasting = "x", "scales"

    def __init__(
        self,
        blocks: list[Block],
        density: Target | None,
        start: Start,
        seed: Seed,
        random_scan: bool,
        engine: Engine,
    ) -> None:
        self.blocks, self.random_scan = blocks, random_scan
        starts, self.parameters = start.points, start.parameters
        self.conditionals = [block for block in blocks if block.function is not None]
        self.members = np.concatenate([block.indices for block in blocks])
        (n_chains, d), args = starts.shape, blocks[0].args
        fields = {"tried": 0, "accepted": 0, "x": starts, "scales": np.ones((1, d))}
        fields["generator"] = chain_generators(seed, n_chains, start.first_step)
        fields |= start.ending["state"] if start.ending else {}
        self.state = new_state(n_chains, **fields, proposed=starts, argument=starts)
        if len(self.conditionals) < len(blocks):
            if density is None:
                raise ValueError(
                    "A block without a conditional needs `log_density`. Pass the joint log density "
                    "for its Metropolis steps, or replace the None in `conditionals` by a function."
                )
            self.density = density
        elif not all(block.is_numba for block in blocks):
            engine.refuse("its conditionals draw random numbers, and are not all Numba functions")
        if density:
            density.check_starts(starts)
        if engine.wanted != "python" and all(block.is_numba for block in self.conditionals):
            for block in self.conditionals:
                block.prepare(starts[0])
        if self.density and not all(block.compiled["address"] for block in self.conditionals):
            engine.beware_of_other_code(2)
        self.time_steps()
        if not (self.is_compiled or self.density):
            engine.refuse("a conditional makes a draw or takes an argument that a kernel cannot")
        if self.is_compiled and (self.conditionals or not engine.compiled):
            # Seeding Numba's generator takes microseconds, so a small problem does it only now
            # and then. The size of the problem decides that, so that the clock cannot.
            size = d + sum(getattr(value, "size", 1) for value in args)
            self.resume_interval = SEEDING_INTERVAL if size < 2000 else 1

    def time_steps(self) -> None:
        density, conditionals = self.density, self.conditionals
        self.is_compiled = all(block.compiled["address"] for block in conditionals)
        self.is_compiled &= density is None or bool(density.in_kernel["address"])
        self.parallel, self.seconds = None, 1e-4 * len(self.blocks)
        if self.is_compiled:
            kinds = {one.parallel for one in (*conditionals, density) if one}
            self.parallel = True in kinds or (None if None in kinds else False)
            self.seconds = sum(
                density.seconds * (1 + len(b.indices)) if density and not b.function else b.seconds
                for b in self.blocks
            )

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        rows, start, seeding = [], 0, 0
        for block in self.blocks:
            code, stop = block.compiled, start + len(block.indices)
            rows.append((start, stop, block.function is not None, code["address"], code["data"]))
            start = stop
        if self.is_compiled and self.conditionals:
            from bootmix.mcmc._numba.wrappers import seeding_function

            seeding = seeding_function().address
        named = numeric_fields(self.state)
        call = partial(self._call, named["x"], named["proposed"], self.state["generator"])
        named["density"] = self.density.in_kernel if self.density else IN_PYTHON
        named["call"] = None if self.is_compiled else call
        named |= {"seeding": seeding, "seeding_interval": self.resume_interval}
        scan = np.array(rows, BLOCK), self.members, self.random_scan
        if failure := gibbs_sweeps(schedule, kept.draws, threads, *scan, **named):
            chain, number = failure
            self._refuse(chain, self.blocks[number], f"chain {schedule['first_chain'] + chain}")

    def stuck_parameter(self, still: Array, last: Array) -> str:
        for indices in (block.indices for block in self.blocks if block.function is None):
            if (stuck := indices[still[:, indices].any(axis=0)]).size:
                return (
                    f"x[{stuck[0]}] is stuck: Metropolis steps never moved it. If it is discrete, "
                    "give it a function of its own in `conditionals`."
                )
        # A conditional may well give a constant, but not one that follows the start of the chain.
        everywhere, x = np.asarray(still.all(axis=0)), last[0]
        nudged = np.where(everywhere, np.nextafter(x, np.inf), x)
        for block in self.conditionals:
            if everywhere[indices := block.indices].any():
                with block.turn(), suppress(Exception):  # it need not accept that point
                    drawn = block.draw(nudged, np.random.default_rng(0))
                    if (stuck := indices[everywhere[indices] & (drawn == nudged[indices])]).size:
                        return (
                            f"x[{stuck[0]}] is stuck: conditional {block.number} only hands back "
                            "the value that it was given. To fix a parameter, return a constant."
                        )
        return ""

    def _call(self, x: Array, proposed: Array, rngs: Array, chain: int, number: int) -> float:
        """For the kernel: the log density if `number` is -1, or else draw that block."""
        if number < 0 and self.density:
            return float(np.asarray(self.density(x[chain].copy())).item())
        block = self.blocks[number]
        proposed[chain, : len(block.indices)] = block.draw(x[chain], rngs[chain])
        if self.density:
            self.density.engine.require_unchanged()
        return 0.0

    def _refuse(self, chain: int, block: Block, where: str) -> NoReturn:
        x = self.state["x"][chain]
        if block.function is not None:
            if self.is_compiled:  # a call from Python raises what the compiled one could not
                block.draw(x, self.state["generator"][chain])
            raise ValueError(
                f"Conditional {block.number} failed, or drew NaN or infinity, for {where} at {x}. "
                "If the chain has run off, the joint density is improper."
            )
        assert self.density
        self.density.raise_failure()
        require_finite(where, x)
        if (value := float(np.asarray(self.density(x.copy())).item())) == -np.inf:
            raise ValueError(
                f"The conditionals took {where} to {x}, outside the density's support. Check that "
                "`conditionals` and `log_density` describe the same model."
            )
        self.density.refuse(where, x, value)
