"""The methods and attributes by which an `EnsembleSampler` reads and clears its backend."""

from typing import Any

from bootmix._core.arrays import Array
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.backends.memory import ChainGetters
from bootmix.mcmc.utils import deprecated


def _older(name: str, instead: str, getter: Any) -> Any:
    """An attribute of emcee 2, which warns."""
    getter.__name__, getter.__doc__ = name, f"Deprecated. Use `{instead}`."
    return property(deprecated(instead)(getter))


class StoredSteps(ChainGetters):
    """The part of `EnsembleSampler` that deals only with its backend."""

    backend: Any
    nwalkers: int
    ndim: int

    @with_shared_text
    def reset(self) -> None:
        """Forget the stored steps and the counts of acceptances, as after a burn-in.

        Examples
        --------
        {example_run}
        >>> sampler.reset()
        >>> state = sampler.run_mcmc(state, 20)
        >>> sampler.iteration
        20
        """
        self.backend.reset(self.nwalkers, self.ndim)

    @with_shared_text
    def get_value(self, name: str, **selection: Any) -> Any:
        """Read the stored positions, log densities or blobs by name.

        Parameters
        ----------
        {value_name}
        {selection_keywords}

        {value_returned}

        Examples
        --------
        {example_run}
        >>> sampler.get_value("log_prob", discard=10).shape
        (40, 16)
        """
        return self.backend.get_value(name, **selection)

    @with_shared_text
    def get_last_sample(self, **unused: Any) -> Any:
        """Read the last stored step, from which a run can go on.

        Parameters
        ----------
        **unused : dict
            Any keywords are accepted and ignored.

        Returns
        -------
        State
            The positions, log densities, blobs and random state of that step.

        Examples
        --------
        {example_run}
        >>> np.array_equal(sampler.get_last_sample().coords, state.coords)
        True
        """
        return self.backend.get_last_sample()

    @property
    def iteration(self) -> int:
        """The number of stored steps."""
        return self.backend.iteration

    @property
    def acceptance_fraction(self) -> Array:
        """The share of the stored steps in which each walker moved."""
        return self.backend.accepted / self.backend.iteration

    chain = _older("chain", "get_chain()", lambda self: self.get_chain().swapaxes(0, 1))
    flatchain = _older("flatchain", "get_chain(flat=True)", lambda self: self.get_chain(flat=True))
    lnprobability = _older("lnprobability", "get_log_prob()", lambda self: self.get_log_prob().T)
    flatlnprobability = _older(
        "flatlnprobability", "get_log_prob(flat=True)", lambda self: self.get_log_prob(flat=True)
    )
    blobs = _older("blobs", "get_blobs()", lambda self: self.get_blobs())
    flatblobs = _older("flatblobs", "get_blobs(flat=True)", lambda self: self.get_blobs(flat=True))
    acor = _older("acor", "get_autocorr_time()", lambda self: self.get_autocorr_time())
