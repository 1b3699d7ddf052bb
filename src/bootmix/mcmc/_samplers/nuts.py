"""`nuts`."""

from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, scipy_seeding
from bootmix._validation.settings import choice, whole_number
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._driver.chains import ChainRunner, chain_generators
from bootmix.mcmc._driver.convergence import trajectory_problems
from bootmix.mcmc._driver.gradient_target import GradientTarget
from bootmix.mcmc._driver.mass_matrix import MASS_MATRICES, diagonal_tuning, learn_mass_matrix
from bootmix.mcmc._driver.starts import Start, read_start
from bootmix.mcmc._driver.state import Kept, Sampler, Schedule, new_state, numeric_fields
from bootmix.mcmc._trace import Trace

DEFAULTS = {"target_acceptance": 0.8, "max_depth": 10, "mass_matrix": "diagonal"}
# As the struct Statistics of mcmc/nuts.pyx, and under the names that ArviZ knows.
STATISTICS = "log_density energy tree_depth n_steps acceptance_rate diverging step_size".split()  # noqa: SIM905
USUAL_GRADIENTS = 50  # for a step, which sizes the first batch


@scipy_seeding
@with_shared_text
def nuts(
    log_density: Any,
    x0: Any,
    n_draws: int,
    *,
    n_chains: int = 4,
    n_warmup: int | None = None,
    thin: int = 1,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    bounds: Any = None,
    gradient: Any = None,
    target_acceptance: float | None = None,
    max_depth: int | None = None,
    mass_matrix: str | None = None,
    vectorized: bool = False,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
    engine: str = "auto",
) -> Trace:
    """Draw from a smooth, unnormalised density by the No-U-Turn sampler.

    It follows the density's gradient, which bootmix works out from your function.

    Parameters
    ----------
    log_density : callable
        The log density up to a constant. It is called as ``log_density(x, *args, **kwargs)`` with a
        vector or, if `x0` is a dict, as ``log_density(*args, **parameters, **kwargs)``. A function
        in plain NumPy and SciPy is compiled and differentiated, and runs on all threads without the
        GIL.
    x0 : float, dict, array_like of shape (d,) or (n_chains, d), list of dicts, or Trace
        Where the chains start. A dict gives each parameter's name, and a number or an array. If you
        give one start, the chains are scattered about it. If you give one for each chain, they
        begin exactly there. Give a trace to continue its chains; `target_acceptance`, `max_depth`
        and `mass_matrix` then default to its own.
    {n_draws}
    {n_chains}
    n_warmup : int, optional
        The number of steps that tune the sampler and are then discarded. The default is 1,000, or 0
        when continuing a trace with the same `target_acceptance` and `mass_matrix`.
    {thin}
    {function_arguments}
    {bounds}
    gradient : callable, optional
        The gradient, for a density that does not compile. It takes the same arguments as
        `log_density`, and returns a vector, or a dict by name.
    target_acceptance : float, default 0.8
        The acceptance rate for which warm-up tunes the step size. A higher value takes shorter
        steps, and diverges less often.
    max_depth : int, default 10
        The limit on a trajectory's length. One step takes fewer than ``2 ** max_depth`` gradients.
    mass_matrix : {"diagonal", "dense", "low_rank"}, default "diagonal"
        What warm-up learns about the posterior's shape. "diagonal" learns each parameter's scale.
        "dense" also learns all the correlations, and "low_rank" only the strongest.
    vectorized : bool, default False
        Whether `log_density` and `gradient` take and return a row for each of several points.
    {running}
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_density` runs. "auto" compiles it if it can, and "compiled" raises an error if it
        cannot. A density that runs in Python needs `gradient`.

    Returns
    -------
    Trace
        The draws, with a block for each name in `x0`, or else the one block "x". It also has
        `divergences` and `sample_stats`.

    Warns
    -----
    RuntimeWarning
        If steps diverge, trajectories often reach `max_depth`, the chains explore the energy slowly
        (a low BFMI), or R-hat or the effective sample size is poor. Each message begins "The chains
        may not have converged". A run of under 50 draws is not judged.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from bootmix.mcmc import nuts
    >>> def log_density(mean, sd, y):
    ...     return norm.logpdf(y, mean, sd).sum()
    >>> y = norm(3, 2).rvs(2000, random_state=0)
    >>> start, bounds = {"mean": 0, "sd": 1}, {"sd": (0, None)}
    >>> trace = nuts(log_density, start, 1000, bounds=bounds, kwargs={"y": y}, rng=0)
    >>> print(trace["mean"].mean().round(), trace["sd"].mean().round(), trace.divergences)
    3.0 2.0 [0 0 0 0]
    """
    start = read_start("nuts", x0, bounds, n_chains)
    settings = _settings(start, n_warmup, target_acceptance, max_depth, mass_matrix)
    if n_warmup is None:
        n_warmup = 0 if start.ending else 1000
    runner = ChainRunner(n_draws, len(start.points), n_warmup, thin, progress, start.first_step)
    scratch = (3 * settings["max_depth"] + 40) * start.parameters.n_free
    runner.allocate(start.parameters.blocks, scratch, STATISTICS)
    runner.settings |= settings
    target = GradientTarget(
        log_density, gradient, args, kwargs, vectorized, start.parameters, engine
    )
    runner.chosen = target.engine
    with runner.begin("nuts", rng, checkpoint, **start.identity(target.kwargs), args=args) as seed:
        sampler = NutsSampler(target, start, settings, seed)
        if start.ending:
            runner.run(sampler)
        else:
            runner.run(sampler, learn_mass_matrix(runner, sampler, target, settings["mass_matrix"]))
    trace = runner.trace(sampler, sampler.state["accepted"])
    target.warn_if_slow(runner.kept.statistics[..., STATISTICS.index("n_steps")].sum())
    return trace


def _settings(start: Start, n_warmup: Any, acceptance: Any, depth: Any, matrix: Any) -> Any:
    """A trace's own stand in for the defaults. It is tuned afresh if that is what others need."""
    earlier = start.ending["settings"] if start.ending else DEFAULTS
    given = zip(DEFAULTS, (acceptance, depth, matrix), strict=True)
    acceptance, depth, matrix = (earlier[name] if x is None else x for name, x in given)
    if not (np.ndim(acceptance) == 0 and np.isrealobj(acceptance) and _is_share(acceptance)):
        raise ValueError(f"`target_acceptance` must be between 0 and 1, not {acceptance!r}.")
    message = f"`max_depth` must be an integer from 1 to {kernels.nuts.MOST_DEPTH}."
    if (depth := whole_number(depth, 1, message)) > kernels.nuts.MOST_DEPTH:
        raise ValueError(f"{message} Got {depth}.")
    matrix = choice(matrix, MASS_MATRICES, "`mass_matrix` must be one of")
    found = {"target_acceptance": float(acceptance), "max_depth": depth, "mass_matrix": matrix}
    is_changed = any(found[key] != earlier[key] for key in ("target_acceptance", "mass_matrix"))
    if n_warmup or (n_warmup is None and is_changed):
        start.ending = None
    return found


def _is_share(value: Any) -> bool:
    try:
        return bool(0 < value < 1)
    except TypeError:
        return False


class NutsSampler(Sampler):
    name = "nuts"
    lasting = "x", "scales", "step_size"
    checked_steps = 1  # since a trajectory magnifies the rounding of another machine
    target: GradientTarget

    def __init__(self, target: GradientTarget, start: Start, settings: Any, seed: Seed) -> None:
        self.target = self.density = target
        self.parameters, self.settings = start.parameters, settings
        points, d = start.points, start.parameters.n_free
        values = target.check_starts(points[:1] if start.is_shared else points)
        if start.is_shared:
            points = np.array(
                [
                    _scattered(target, points[0], values[0], rng)
                    for rng in chain_generators(seed, len(points))
                ]
            )
        values, slopes = target.at_starts(points)
        # This is the standard deviation of a Gaussian whose mode is a distance of 1 away.
        scales = np.where(slopes == 0, 1, np.abs(slopes)).clip(1e-200, 1e200) ** -0.5
        fields = {"log_density": values, "accepted": 0, "diverged": 0, "x": points}
        fields |= {"scales": scales, "step_size": [[0.25, 0, 0, 0, 0]]}
        fields["moments"] = np.zeros((1, 4 * d + 1))
        self.tuning = start.ending["tuning"] if start.ending else diagonal_tuning(0, [])
        self.state = new_state(len(points), **fields | (start.ending or {}).get("state", {}))
        self.time_steps()

    def time_steps(self) -> None:
        self.gradient_seconds = (
            self.target.gradient_seconds + 2e-9 * self.state["x"].shape[1] + 1e-7
        )
        self.seconds, self.parallel = USUAL_GRADIENTS * self.gradient_seconds, self.target.parallel

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        target, recorded = self.target, self.target.engine.compiled
        named = self.tuning | numeric_fields(self.state)
        named |= {key: self.settings[key] for key in ("target_acceptance", "max_depth")}
        named["between_signals"] = 1 + int(0.1 / self.gradient_seconds)
        address, threads = (recorded.address, threads) if recorded else (0, 1)
        with np.errstate(all="ignore"):
            kernels.nuts.nuts_steps(schedule, *kept, threads, address, target.for_kernel, **named)

    def ending(self) -> dict[str, Any]:
        tuning = self.tuning | {"n_tuned": 0, "window_ends": np.empty(0, np.int64)}
        return super().ending() | {"settings": self.settings, "tuning": tuning}

    def problems(self, trace: Trace) -> list[str]:
        return trajectory_problems(trace, self.settings, self.target.last_error)


def _scattered(target: GradientTarget, x: Array, value: float, rng: np.random.Generator) -> Array:
    """Within 1 of x on the free scale, or as much nearer as keeps the density from plunging."""
    least = value - 100 - 20 * len(x)
    for halvings in (k + k * k // 4 for k in range(64)):
        point = x + np.ldexp(rng.uniform(-1, 1, len(x)), -halvings)
        height, slopes = target.for_kernel(point, least)
        if least <= height < np.inf and np.isfinite(slopes).all():
            return point
    return x
