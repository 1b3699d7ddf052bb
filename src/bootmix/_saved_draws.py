"""`read_checkpoint`, and its result."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.results import describe
from bootmix._core.storage import Stored
from bootmix._execution.checkpoint_format import decode

if TYPE_CHECKING:
    from bootmix.mcmc._trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class SavedDraws(Stored):
    """The draws that `read_checkpoint` found in a checkpoint file.

    Attributes
    ----------
    function : str
        The function that wrote the file, such as "bootstrap" or "gibbs".
    settings : dict
        The settings of that call, as the file records them.
    draws : ndarray
        The draws saved so far, without any warm-up. They are laid out as in
        `bootstrap_distribution` or `Trace.draws`. A mixture's components are not relabelled.
        With `by`, the groups run from the smallest to the largest, and a statistic's entries share
        one axis.

    Examples
    --------
    >>> import tempfile
    >>> import bootmix
    >>> from bootmix.stats import bootstrap
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result = bootstrap(([1, 2, 4, 8],), sum, rng=0, checkpoint=f"{folder}/sum")
    ...     saved = bootmix.read_checkpoint(f"{folder}/sum")
    >>> saved.function, saved.draws.shape
    ('bootstrap', (9999,))
    """

    _stored = "details"

    function: str
    settings: dict[str, Any]
    draws: Array
    _details: dict[str, Any] | None = field(default=None, repr=False, kw_only=True)  # for a trace

    __repr__ = describe

    def to_trace(self) -> "Trace":
        """Turn a sampler's saved draws into a `Trace`, with their names, labels and statistics.

        A mixture's draws are relabelled, and each walker of an `EnsembleSampler` becomes a chain.

        Returns
        -------
        bootmix.mcmc.Trace
            The draws saved so far, ready for summaries, diagnostics and plots.

        Raises
        ------
        ValueError
            If the checkpoint is a bootstrap's, or its chains are still warming up.

        Examples
        --------
        >>> import tempfile
        >>> import bootmix
        >>> from bootmix.mcmc import nuts
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     trace = nuts(lambda mu: -mu**2, {"mu": 0}, 2000, rng=0, checkpoint=f"{folder}/mu")
        ...     bootmix.read_checkpoint(f"{folder}/mu").to_trace()
        Trace(4 chains of 2000 draws; mu ())
        """
        from bootmix.mcmc._traces.saved import saved_trace  # here, so that `bootmix` loads quickly

        return saved_trace(self.function, self.settings, self.draws, self._details or {})


def read_checkpoint(path: str | os.PathLike[str]) -> SavedDraws:
    """Read the draws that a job has saved so far, even while it is still running.

    Parameters
    ----------
    path : str or path-like
        The file that was given as `checkpoint` to `bootstrap` or to a sampler.

    Returns
    -------
    SavedDraws
        The draws and the job's settings. Its `to_trace` method makes a `Trace` of a sampler's
        draws.

    Raises
    ------
    ValueError
        If the file is not a checkpoint, or nothing has been saved in it yet.

    Examples
    --------
    >>> import tempfile
    >>> import bootmix
    >>> from bootmix.stats import bootstrap
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result = bootstrap(([1, 2, 4, 8],), sum, checkpoint=f"{folder}/sum")
    ...     bootmix.read_checkpoint(f"{folder}/sum").draws.shape
    (9999,)
    """
    header, records, _ = decode(Path(path).read_bytes(), Path(path))
    if header is None:
        raise ValueError(
            f"Nothing has been saved in {path} yet. Read it again once the job has run for longer."
        )
    function, settings, shape = header["function"], header["settings"], header["shape"]
    kept = [one for one in records if not one.series and one.stop > settings.get("n_warmup", 0)]
    none, axis = np.empty(0, header["dtype"]).reshape(shape), shape.index(-1)
    values = np.concatenate([none, *(one.values for one in kept)], axis=axis)
    if function == "bootstrap by groups":  # stored as (entry, replicates and other numbers, group)
        values = np.moveaxis(
            values[:, : settings["first_resample"] + settings["n_resamples"]], 2, 0
        )
        values = values[:, 0] if values.shape[1] == 1 else values
    layout = header.get("layout", {})
    draws, statistics = np.split(values, [values.shape[-1] - len(layout.get("statistics", ()))], -1)
    # An ensemble's state describes each step. Of any other, the last says all that is needed.
    states = kept if function == "EnsembleSampler" else kept[-1:]
    details = {
        "layout": layout,
        "checksums": header["data"],
        "statistics": statistics.copy(),
        "n_steps": records[-1].stop,
        "states": [(one.values.shape[axis], one.state.copy()) for one in states],
    }
    return SavedDraws(function, settings, np.ascontiguousarray(draws), _details=details)
