"""`sequential_monte_carlo`."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from bootmix._core.seeds import draw_seed, is_given, keyed_generator, scipy_seeding
from bootmix._core.warning import warn
from bootmix._execution.checkpoints import open_checkpoint
from bootmix._execution.jobs import run_resumable
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._driver.convergence import NOT_CONVERGED
from bootmix.mcmc._smc.model import Model
from bootmix.mcmc._smc.pooling import Pooled, pool
from bootmix.mcmc._smc.prior import Prior
from bootmix.mcmc._smc.problems import find_problem
from bootmix.mcmc._smc.runs import N_CHECKED, USUAL_SWEEPS, Runs, Tempering, on_users_scale
from bootmix.mcmc._trace import Trace

FEWEST_PARTICLES = 10
N_TRIED = 32  # draws from the prior, among which a point is sought to record the likelihood at


@scipy_seeding
@with_shared_text
def sequential_monte_carlo(
    log_likelihood: Any,
    prior: dict[str, Any],
    n_particles: int | None = None,
    *,
    n_runs: int = 4,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    vectorized: bool = False,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
    engine: str = "auto",
) -> Trace:
    """Find a model's evidence, and draw from its posterior, which may have separate modes.

    Particles start from the prior, and are weighted, resampled and moved while the likelihood's
    power rises from 0 to 1. It needs no start and no gradient.

    Parameters
    ----------
    log_likelihood : callable
        ``log_likelihood(*args, **parameters, **kwargs)`` returns one number, with all of its
        constants, or ``-np.inf`` where the data are impossible. A function in plain NumPy and SciPy
        is compiled. Any other runs in Python, on the workers of `use_executor` if there are any.
    prior : dict
        For each parameter's name, a frozen continuous distribution from `scipy.stats`. One with
        arrays for its parameters gives an array of that shape, and `multivariate_normal`,
        `multivariate_t` and `dirichlet` each give a vector.
    n_particles : int, optional
        The number of particles in each run. The default is 1,500, or 50 for each parameter if that
        is more. Four times as many halve the error.
    n_runs : int, default 4
        The number of independent runs. There must be at least two, since the error rests on their
        spread.
    {function_arguments}
    vectorized : bool, default False
        Whether `log_likelihood` takes and returns a row for each of several points.
    {rng}
    progress : bool, default False
        Whether to show a progress bar.
    checkpoint : str or path, optional
        A file in which each finished run is saved. Make the same call again to resume from it.
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_likelihood` runs. "auto" compiles it if it can, and "compiled" raises an error if
        it cannot.

    Returns
    -------
    Trace
        It has `log_evidence`, its standard error `log_evidence_error`, and a chain of `n_particles`
        draws for each run. All draws have the same weight. Its `log_density` is the log-likelihood
        plus the log prior.

    Warns
    -----
    RuntimeWarning
        If the result cannot be trusted, as when the runs disagree or the particles hardly move. The
        message begins "The chains may not have converged".

    Examples
    --------
    The chance of 7 heads in 10 tosses, under a uniform prior, is 1 / 11.

    >>> import numpy as np
    >>> from scipy import stats
    >>> from bootmix.mcmc import sequential_monte_carlo
    >>> def log_likelihood(p):
    ...     return stats.binom.logpmf(7, 10, p)
    >>> trace = sequential_monte_carlo(log_likelihood, {"p": stats.uniform(0, 1)}, rng=0)
    >>> print(np.exp(-trace.log_evidence).round(), trace["p"].mean().round(1))
    11.0 0.7
    """
    parameters = Prior(prior)
    n, n_runs = _sizes(n_particles, n_runs, parameters.size)
    chosen = Engine("log-likelihood", engine, USUAL_SWEEPS * n * n_runs)
    model = Model(log_likelihood, args, kwargs, bool(vectorized), parameters, chosen)
    seed, saved = draw_seed(rng), None
    with ExitStack() as stack:
        if checkpoint is not None:
            header: dict[str, Any] = {"seed": seed, "own_seed": is_given(rng), "dtype": np.float64}
            names = [[name, list(shape)] for name, shape in parameters.blocks.items()]
            header["data"] = {"prior": names, "args": model.args, "kwargs": dict(model.kwargs)}
            header |= {"settings": {"n_particles": n}, "shape": (-1, n, parameters.size + 1)}
            header["layout"] = {"blocks": parameters.blocks, "statistics": ["log_density"]}
            saved = stack.enter_context(
                open_checkpoint(checkpoint, "sequential_monte_carlo", **header)
            )
            seed = saved.seed
        tried = parameters.draw(N_TRIED, keyed_generator(seed, 0))
        model.compile_at(tried, n)
        runs = Runs(Tempering(model, n, seed), tried[:N_CHECKED], "runs" if progress else None)
        run_resumable(runs, range(n_runs), saved, is_first=True)

    pooled = _pooled(runs)
    draws, log_density = on_users_scale(model, pooled.particles)
    draws = draws.reshape(n_runs, n, -1)
    if problem := find_problem(parameters, runs.done, pooled, draws):
        warn(f"{NOT_CONVERGED}. {problem}")
    log_evidence, error = pooled.estimate
    return Trace(
        draws,
        np.array([run.outcome.acceptance_rate for run in runs.done]),
        parameters.blocks,
        engine=chosen.name,
        engine_reason=chosen.reason,
        log_density=log_density.reshape(n_runs, n),
        log_evidence=log_evidence,
        log_evidence_error=error,
        _ending={"is_named": True, "bounds": parameters.declared},
    )


def _sizes(n_particles: Any, n_runs: Any, d: int) -> tuple[int, int]:
    message = f"`n_particles` must be an integer of at least {FEWEST_PARTICLES}."
    n = whole_number(
        max(1500, 50 * d) if n_particles is None else n_particles, FEWEST_PARTICLES, message
    )
    message = "`n_runs` must be an integer of at least 2, since the error rests on their spread."
    n_runs = whole_number(n_runs, 2, message)
    cause = f"`n_particles={n:.6g}`, with `n_runs={n_runs:.6g}` and {d} parameters,"
    require_memory(8 * (n * n_runs * (8 * d + 50) + 40 * d * d), cause)
    return n, n_runs


def _pooled(runs: Runs) -> Pooled:
    model = runs.job.model
    runs.share_calls()
    try:
        pooled = pool(model, runs.done, keyed_generator(runs.job.seed, 2))
        model.confirm(pooled.particles)
    except NotCompiled as refusal:
        model.fall_back(refusal)
        return _pooled(runs)
    return pooled
