"""`metropolis_hastings`."""

from functools import partial
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Adaptation
from bootmix._core.seeds import Seed, scipy_seeding
from bootmix._execution.checkpoint_format import stored_settings
from bootmix._graph.functions.parameters import Parameters
from bootmix._validation.covariances import covariance_array
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._driver.adaptation import Tuning, learn_covariance
from bootmix.mcmc._driver.chains import ChainRunner, chain_generators
from bootmix.mcmc._driver.starts import Start, read_start
from bootmix.mcmc._driver.state import Kept, Sampler, Schedule, new_state, numeric_fields
from bootmix.mcmc._driver.target import Target
from bootmix.mcmc._samplers.proposals import IndependenceProposal, UserProposal
from bootmix.mcmc._trace import Trace

USUALLY_REJECTED = 0.7  # the share of a well-tuned walk's proposals


@scipy_seeding
@with_shared_text
def metropolis_hastings(
    log_density: Any,
    x0: Any,
    n_draws: int,
    *,
    n_chains: int = 4,
    n_warmup: int | None = None,
    proposal: Any = None,
    thin: int = 1,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    bounds: Any = None,
    vectorized: bool = False,
    rng: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
    engine: str = "auto",
) -> Trace:
    """Draw from an unnormalised density by Metropolis-Hastings.

    By default, the proposal is a Gaussian random walk that tunes itself during warm-up. It needs no
    gradient.

    Parameters
    ----------
    log_density : callable or scipy.LowLevelCallable
        The log density up to a constant, or ``-np.inf`` outside the support. It is called as
        ``log_density(x, *args, **kwargs)`` with a vector or, if `x0` is a dict, as
        ``log_density(*args, **parameters, **kwargs)``. A function in plain NumPy and SciPy is
        compiled, and runs on all threads without the GIL. So does a Numba ``@njit`` function, or a
        LowLevelCallable with the signature ``double (int d, double *x, void *user_data)``.
    x0 : float, dict, array_like of shape (d,) or (n_chains, d), list of dicts, or Trace
        Where the chains start. A dict gives each parameter's name, and a number or an array.
        Scattered starts, one for each chain, make disagreement easier to see. Give a trace to
        continue its chains.
    {n_draws}
    {n_chains}
    n_warmup : int, optional
        The number of steps to discard first. The default is 1,000, or 500 for each parameter if
        that is more and `proposal` is None. When continuing a trace, it is 0.
    proposal : float, array_like, frozen distribution or pair of callables, optional
        The default is a Gaussian random walk that learns its scale and covariance during warm-up,
        and is then frozen. A number or a vector fixes the walk's standard deviations, and a matrix
        fixes its covariance. A frozen SciPy distribution proposes points regardless of the current
        one. For any other proposal, give a pair ``(draw, log_q)``, where ``draw(x, rng)`` proposes
        a point and ``log_q(to, start)`` is its log density. With `bounds`, proposals are made on
        the scale without bounds.
    {thin}
    {function_arguments}
    {bounds}
    vectorized : bool, default False
        Whether `log_density` takes a row for each chain, and returns a value for each row.
    {running}
    engine : {"auto", "compiled", "python"}, default "auto"
        Where `log_density` runs. "auto" compiles it if it can, and "compiled" raises an error if it
        cannot.

    Returns
    -------
    Trace
        The draws, with a block for each name in `x0`, or else the one block "x". It also has their
        `log_density`, and the `engine` that was used.

    {convergence_warning}

    Examples
    --------
    >>> from bootmix.mcmc import metropolis_hastings
    >>> trace = metropolis_hastings(lambda x: -abs(x[0] - 3), 0, 10_000, rng=0)
    >>> print(trace.draws.shape, trace.draws.mean().round())
    (4, 10000, 1) 3.0
    """
    start = read_start("metropolis_hastings", x0, bounds, n_chains)
    if start.ending and proposal is None and not start.ending["tuning"]:
        start.ending = None  # it had a proposal of its own, so the walk has yet to be tuned
    is_learnt = proposal is None and not start.ending
    if n_warmup is None:
        n_warmup = 0 if start.ending else max(1000, 500 * start.parameters.n_free * is_learnt)
    runner = ChainRunner(n_draws, len(start.points), n_warmup, thin, progress, start.first_step)
    if (stored := stored_settings(checkpoint)).get("keeps_log_density", not stored):
        runner.settings["keeps_log_density"] = True
    statistics = ["log_density"] * ("keeps_log_density" in runner.settings)
    runner.allocate(start.parameters.blocks, statistics=statistics)
    chosen = runner.engine(engine, checkpoint)
    target = Target(log_density, args, vectorized, kwargs, chosen, start.parameters)
    data = start.identity(target.kwargs) | {"args": target.args, "proposal": proposal}
    with runner.begin("metropolis_hastings", rng, checkpoint, **data) as seed:
        sampler = MetropolisSampler(target, start, proposal, seed)
        if is_learnt:
            learn_covariance(runner, sampler, target)
        runner.run(sampler, start=runner.n_warmup * is_learnt)
    return runner.trace(sampler, sampler.state["accepted"])


class MetropolisSampler(Sampler):
    name = "metropolis_hastings"
    lasting = "x", "scales"
    target: Target
    parameters: Parameters
    proposal: UserProposal | IndependenceProposal | None = None  # None is the random walk

    def __init__(self, target: Target, start: Start, proposal: Any, seed: Seed) -> None:
        starts, self.parameters = start.points, start.parameters
        (n_chains, d), values = starts.shape, target.check_starts(starts)
        if start.first_step and target.engine.compiled:  # to the last bit of the run before
            values = target.engine.compiled.values(starts).ravel()
        self.target = self.density = target
        self.tuning = Tuning(factor=None, mode=Adaptation.FROZEN, first_step=0)
        fields = {"log_density": values, "accepted": 0, "x": starts, "scales": np.ones((1, d))}
        if hasattr(proposal, "rvs") and hasattr(proposal, "logpdf"):
            self.proposal = IndependenceProposal(proposal, seed, d)
            fields["log_q"] = self.proposal.check_starts(starts)
        elif isinstance(proposal, tuple | list) and list(map(callable, proposal)) == [True, True]:
            self.proposal = UserProposal(*proposal)
            target.engine.beware_of_other_code(n_chains)
            fields["generator"] = chain_generators(seed, n_chains, start.first_step)
        elif proposal is not None and (spread := _checked_spread(proposal, d)).ndim == 2:
            self.tuning["factor"] = np.ascontiguousarray(np.linalg.cholesky(spread).T)
        elif proposal is not None:
            fields["scales"] = spread[None]
        elif start.ending:
            fields |= start.ending["state"]
            self.tuning |= start.ending["tuning"]
        self.state = new_state(n_chains, **fields, proposed=starts)
        self.time_steps()

    def time_steps(self) -> None:
        self.seconds = self.target.seconds + 5e-9 * self.state["x"].shape[1]
        self.parallel = self.target.parallel

    def advance(self, schedule: Schedule, kept: Kept, threads: int) -> None:
        target, draw, log_proposals = self.target, None, None
        if self.proposal:
            chains = self.state, schedule["first_chain"]
            draw = partial(self.proposal.draw, *chains)
            log_proposals = partial(self.proposal.back_and_forth, *chains)
        named = self.tuning | numeric_fields(self.state)
        on_rows = self._recorded_values if target.engine.compiled else target.on_rows
        functions: Any = on_rows, target.refuse, draw, log_proposals
        kernels.metropolis.metropolis_steps(
            schedule, *kept, threads, target.in_kernel, self._n_ahead(), *functions, **named
        )

    def ending(self) -> dict[str, Any]:
        tuning = None if self.proposal else {"factor": self.tuning["factor"]}
        return super().ending() | {"tuning": tuning}

    def _recorded_values(self, points: Array) -> Array:
        engine = self.target.engine
        if isinstance(self.proposal, UserProposal):
            engine.require_unchanged()
        assert engine.compiled
        return engine.compiled.values(points)

    def _n_ahead(self) -> int:
        """How many proposals to try at once, for the least time for each step that is taken."""
        recorded, d = self.target.engine.compiled, self.state["x"].shape[1]
        if not recorded or self.tuning["mode"] != Adaptation.FROZEN:
            return 1
        shared = recorded.shared_seconds + 3e-8
        each = recorded.seconds - recorded.shared_seconds + 2e-9
        proposing = 3e-10 * d * d * (self.tuning["factor"] is not None)
        counts = np.arange(1, kernels.metropolis.LANES + 1)
        seconds = shared + counts * each + proposing * (counts > 1)
        return int(np.argmin(seconds / (1 - USUALLY_REJECTED**counts))) + 1

    def stuck_parameter(self, still: Array, last: Array) -> str:
        parameters = self.parameters
        still = still & ~parameters.is_fixed
        # A discrete parameter may be all but certain.
        if isinstance(self.proposal, UserProposal) and parameters.n_free == parameters.size:
            still = still & ~self.proposal.steps_by_integers(self.state["x"][0].copy())
        if not still.any():
            return ""
        return (
            f"{parameters.names[still.sum(axis=0).argmax()]} is stuck: it never moved, though "
            "others did. Either `proposal` leaves it alone, or its steps are too small to change a "
            "number of its size. Change `proposal`, or rescale that parameter."
        )


def _checked_spread(proposal: Any, d: int) -> Array:
    try:
        return covariance_array(proposal, "`proposal`", d)
    except (TypeError, ValueError):
        raise ValueError(
            f"`proposal` must be a positive scale, {d} of them, a {d} x {d} covariance, a frozen "
            "SciPy distribution, or a pair of functions (draw, log_q)."
        ) from None
