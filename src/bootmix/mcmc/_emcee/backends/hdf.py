"""`HDFBackend`, which keeps an ensemble's steps in a file with emcee's layout."""

import os
from tempfile import mkstemp
from typing import Any

import numpy as np

from bootmix import __version__
from bootmix._core.arrays import Array
from bootmix.mcmc._docstrings import with_shared_text
from bootmix.mcmc._emcee.backends.memory import (
    NOT_RUN,
    Backend,
    Batch,
    check_blob_shape,
    joined,
)
from bootmix.mcmc._emcee.state import State

EMCEE_VERSION = f"3.1.6+bootmix.{__version__}"  # scripts test this to choose between interfaces


def _h5py() -> Any:
    try:
        import h5py  # type: ignore[import-untyped]
    except ImportError:
        raise ImportError("HDFBackend needs h5py. Install it with `pip install h5py`.") from None
    return h5py


@with_shared_text
class HDFBackend(Backend):
    """A store that keeps a sampler's steps in an HDF5 file. It needs h5py.

    The file has emcee's layout, so each library can read and resume the other's runs.

    Parameters
    ----------
    filename : str or path
        The file, which is created if it does not exist.
    name : str, default "mcmc"
        The group of the file that holds this run. A file can have several.
    read_only : bool, default False
        Whether an attempt to write raises `RuntimeError`.
    {file_options}

    Attributes
    ----------
    initialized : bool
        Whether the file exists and has this group.
    shape : tuple of int
        The numbers of walkers and of parameters.
    iteration : int
        The number of stored steps.
    accepted : ndarray of shape (nwalkers,)
        The number of stored steps in which each walker moved.
    random_state : list or None
        The sampler's random state after the last stored step.

    Examples
    --------
    {example_sampler}
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     backend = emcee.backends.HDFBackend(f"{folder}/chain.h5")
    ...     sampler = emcee.EnsembleSampler(16, 2, log_prob, backend=backend, rng=0)
    ...     state = sampler.run_mcmc(start, 50)
    ...     emcee.backends.HDFBackend(f"{folder}/chain.h5", read_only=True).get_chain().shape
    (50, 16, 2)
    """

    def __init__(
        self,
        filename: Any,
        name: str = "mcmc",
        read_only: bool = False,
        dtype: Any = None,
        compression: Any = None,
        compression_opts: Any = None,
    ) -> None:
        _h5py()
        self.filename, self.name, self.read_only = filename, name, read_only
        self.compression, self.compression_opts = compression, compression_opts
        self.dtype, self.dtype_set = np.float64 if dtype is None else dtype, dtype is not None

    def open(self, mode: str = "r") -> Any:
        """Open the file with h5py.

        Parameters
        ----------
        mode : str, default "r"
            The mode, such as "r" to read or "a" to write too. A read-only backend allows only "r".

        Returns
        -------
        h5py.File
            The open file, which you must close.

        Examples
        --------
        >>> from bootmix.mcmc.backends import TempHDFBackend
        >>> with TempHDFBackend() as backend:
        ...     backend.reset(16, 2)
        ...     with backend.open() as file:
        ...         sorted(file[backend.name])
        ['accepted', 'chain', 'log_prob']
        """
        if self.read_only and mode != "r":
            raise RuntimeError("This backend is read-only. To write, set `read_only=False`.")
        file = _h5py().File(self.filename, mode)
        if not self.dtype_set and f"{self.name}/chain" in file:
            self.dtype, self.dtype_set = file[self.name]["chain"].dtype, True
        return file

    @property
    def initialized(self) -> bool:  # type: ignore[override]
        """Whether the file has this group."""
        if not os.path.exists(self.filename) or not _h5py().is_hdf5(self.filename):
            return False
        with self.open() as file:  # a locked file raises, so that no sampler takes it for empty
            return self.name in file

    def _attributes(self, *names: str) -> tuple[Any, ...]:
        with self.open() as file:
            attributes = file[self.name].attrs
            return tuple(attributes[name] for name in names)

    @property
    def shape(self) -> tuple[int, int]:
        """(nwalkers, ndim)."""
        nwalkers, ndim = self._attributes("nwalkers", "ndim")
        return int(nwalkers), int(ndim)

    @property
    def iteration(self) -> int:  # type: ignore[override]
        """The number of stored steps."""
        return int(self._attributes("iteration")[0])

    @property
    def accepted(self) -> Array:  # type: ignore[override]
        """How often each walker moved."""
        with self.open() as file:
            return file[self.name]["accepted"][:]

    @property
    def random_state(self) -> list[Any] | None:
        """That of the last stored step."""
        with self.open() as file:
            attributes = file[self.name].attrs
            names = sorted(name for name in attributes if name.startswith("random_state_"))
            return [attributes[name] for name in names] or None

    def has_blobs(self) -> bool:
        """Tell whether blobs are stored with the steps.

        Returns
        -------
        bool
            Whether the backend has been given blobs since it was reset.

        Examples
        --------
        >>> from bootmix.mcmc.backends import TempHDFBackend
        >>> with TempHDFBackend() as backend:
        ...     backend.reset(16, 2)
        ...     backend.has_blobs()
        False
        """
        return bool(self._attributes("has_blobs")[0])

    def _add_dataset(self, group: Any, name: str, row: tuple[int, ...], dtype: Any) -> None:
        packing = {"compression": self.compression, "compression_opts": self.compression_opts}
        group.create_dataset(name, (0, *row), dtype, maxshape=(None, *row), **packing)

    @with_shared_text
    def reset(self, nwalkers: int, ndim: int) -> None:
        """Delete this group's steps from the file, and prepare for an ensemble of this shape.

        Parameters
        ----------
        {ensemble_shape}

        Examples
        --------
        >>> from bootmix.mcmc.backends import TempHDFBackend
        >>> with TempHDFBackend() as backend:
        ...     backend.reset(16, 2)
        ...     backend.shape, backend.iteration
        ((16, 2), 0)
        """
        with self.open("a") as file:
            if self.name in file:
                del file[self.name]
            group = file.create_group(self.name)
            group.attrs.update(version=EMCEE_VERSION, nwalkers=nwalkers, ndim=ndim)
            group.attrs.update(has_blobs=False, iteration=0)
            group["accepted"] = np.zeros(nwalkers)
            self._add_dataset(group, "chain", (nwalkers, ndim), self.dtype)
            self._add_dataset(group, "log_prob", (nwalkers,), self.dtype)

    @with_shared_text
    def grow(self, ngrow: int, blobs: Array | None) -> None:
        """Make room in the file for more steps. A sampler calls this at the start of each run.

        Parameters
        ----------
        {grow}

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.mcmc.backends import TempHDFBackend
        >>> with TempHDFBackend() as backend:
        ...     backend.reset(16, 2)
        ...     backend.grow(100, np.zeros((16, 3)))
        ...     backend.has_blobs(), backend.iteration
        (True, 0)
        """
        self._check_blobs(blobs)
        with self.open("a") as file:
            group = file[self.name]
            if blobs is not None:
                if not group.attrs["has_blobs"]:
                    dtype = np.dtype((blobs.dtype, blobs.shape[1:]))
                    self._add_dataset(group, "blobs", blobs.shape[:1], dtype)
                    group.attrs["has_blobs"] = True
                check_blob_shape(group["blobs"].dtype.shape, blobs)
            needed = group.attrs["iteration"] + ngrow
            for name in ["chain", "log_prob"] + ["blobs"] * (blobs is not None):
                group[name].resize(needed, axis=0)

    @with_shared_text
    def save_step(self, state: State, accepted: Array) -> None:
        """Write one more step to the file.

        Parameters
        ----------
        {save_step}

        Examples
        --------
        {example_run}
        >>> with emcee.backends.TempHDFBackend() as backend:
        ...     backend.reset(16, 2)
        ...     backend.save_step(state, np.ones(16, bool))
        ...     backend.iteration
        1
        """
        save_in_file(self, self._as_batch(state, accepted), state.random_state)

    @with_shared_text
    def get_value(self, name: str, flat: bool = False, thin: int = 1, discard: int = 0) -> Any:
        """Read the positions, log densities or blobs. Only the chosen steps are loaded.

        Parameters
        ----------
        {value_name}
        {selection}

        {value_returned}

        Examples
        --------
        {example_sampler}
        >>> with emcee.backends.TempHDFBackend() as backend:
        ...     sampler = emcee.EnsembleSampler(16, 2, log_prob, backend=backend, rng=0)
        ...     state = sampler.run_mcmc(start, 50)
        ...     backend.get_value("chain", thin=5).shape
        (10, 16, 2)
        """
        if not self.initialized:
            raise AttributeError(NOT_RUN)
        with self.open() as file:
            group = file[self.name]
            if not (count := group.attrs["iteration"]):
                raise AttributeError(NOT_RUN)
            if name == "blobs" and not group.attrs["has_blobs"]:
                return None
            rows = range(count)[discard + thin - 1 :: thin]
            values = group[name][rows.start : rows.stop : rows.step]
        return joined(values) if flat else values


def save_in_file(backend: Any, batch: Batch, random_state: Any) -> None:
    """Add steps to an `HDFBackend`, ours or emcee's. They count only once all are written."""
    with backend.open("a") as file:
        group = file[backend.name]
        chain, start = group["chain"], group.attrs["iteration"]
        rows = slice(start, start + len(batch.chain))
        if rows.stop <= len(chain):
            chain[rows], group["log_prob"][rows] = batch.chain, batch.log_prob
            if batch.blobs is not None:
                group["blobs"][rows] = batch.blobs
            group["accepted"][:] += batch.accepted.sum(axis=0)
            for number, part in enumerate(random_state or ()):
                group.attrs[f"random_state_{number}"] = part
            group.attrs["iteration"] = rows.stop
            return
    # It was reset during the run.
    backend.grow(len(batch.chain), None if batch.blobs is None else batch.blobs[0])
    save_in_file(backend, batch, random_state)


@with_shared_text
class TempHDFBackend:
    """A context manager that gives an `HDFBackend` on a temporary file, and then deletes it.

    Parameters
    ----------
    {file_options}

    Attributes
    ----------
    filename : str or None
        The path of the file, once the ``with`` block has begun.

    Examples
    --------
    {example_sampler}
    >>> with emcee.backends.TempHDFBackend() as backend:
    ...     sampler = emcee.EnsembleSampler(16, 2, log_prob, backend=backend, rng=0)
    ...     state = sampler.run_mcmc(start, 50)
    ...     backend.iteration
    50
    """

    def __init__(
        self, dtype: Any = None, compression: Any = None, compression_opts: Any = None
    ) -> None:
        self.dtype, self.compression, self.compression_opts = dtype, compression, compression_opts
        self.filename: Any = None

    def __enter__(self) -> HDFBackend:
        _h5py()
        descriptor, self.filename = mkstemp(".h5", "bootmix-")
        os.close(descriptor)
        packing = self.compression, self.compression_opts
        return HDFBackend(self.filename, "test", False, self.dtype, *packing)

    def __exit__(self, *exception: object) -> None:
        os.remove(self.filename)


def get_test_backends() -> list[type]:
    """List the kinds of backend that work here, for tests that should try each.

    Returns
    -------
    list of type
        `Backend` and, if h5py is installed, `TempHDFBackend`. An object of either is a context
        manager that gives a backend.

    Examples
    --------
    >>> from bootmix.mcmc.backends import get_test_backends
    >>> for kind in get_test_backends():
    ...     with kind() as backend:
    ...         backend.reset(16, 2)
    """
    try:
        _h5py()
    except ImportError:
        return [Backend]
    return [Backend, TempHDFBackend]


def does_hdf5_support_longdouble() -> bool:
    """Whether a chain of long doubles comes back from a file as it went in."""
    if TempHDFBackend not in get_test_backends():
        return False
    with TempHDFBackend(np.longdouble) as backend:
        backend.reset(1, 1)
        with backend.open() as file:
            return bool(file[backend.name]["chain"].dtype == np.longdouble)
