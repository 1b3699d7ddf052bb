"""Text that several docstrings share. A line that holds only `{name}` stands for an entry here."""

import re
from textwrap import indent
from typing import TypeVar

T = TypeVar("T")

TEXTS = {
    "n_draws": """
n_draws : int
    The number of draws to keep from each chain, after warm-up and thinning.""",
    "n_chains": """
n_chains : int, default 4
    The number of independent chains.""",
    "thin": """
thin : int, default 1
    Keep one step in this many. Each chain takes ``n_draws * thin`` steps after warm-up.""",
    "model_chains": """
{n_chains}
n_warmup : int, default 500
    The number of steps that each chain takes and discards before it keeps any.
{thin}""",
    "rng": """
rng : int, Generator, BitGenerator or SeedSequence, optional
    The seed. One seed gives the same draws on any number of threads. If you leave it out,
    ``np.random.seed`` governs, whereas ``rng=None`` takes a fresh seed.""",
    "running": """
{rng}
progress : bool, default False
    Whether to show a progress bar.
checkpoint : str or path, optional
    A file in which the run is saved as it goes. Make the same call again to resume from it.""",
    "function_arguments": """
args : tuple, default ()
    More positional arguments for the function, such as the data.
kwargs : dict, optional
    More keyword arguments for the function.""",
    "bounds": """
bounds : dict, tuple, list or str, optional
    The limits of the parameters. A dict maps a parameter's name to ``(low, high)``, with None
    for no bound, or to "simplex" or "ordered". A vector may have a pair for each item. If the
    parameters have no names, give that value alone. The chains move on a scale without bounds,
    and the Jacobian is added for you.""",
    "convergence_warning": """
Warns
-----
RuntimeWarning
    If a chain or a parameter is stuck, R-hat is over 1.01, or there are too few effective
    draws. The message begins "The chains may not have converged". A run of under 50 draws is
    not judged.""",
    "draws": """
draws : array_like of shape (chain, draw, ...) or (draw,)
    At least 4 draws from each chain. Any further axes are separate quantities, and one that
    has NaN or infinity among its draws gives NaN. From an `EnsembleSampler`, pass
    ``sampler.get_chain().swapaxes(0, 1)``.""",
    "map_options": """
{function_arguments}
vectorized : bool, default False
    Whether the function is called once on all the draws, which then make the first axis of
    each parameter.
engine : {"auto", "compiled", "python"}, default "auto"
    With "auto", a function in plain NumPy and SciPy is compiled. Any other, such as one that
    draws random numbers, is called once for each draw, in order, as every function is with
    "python". "compiled" raises an error if the function cannot be compiled.""",
    "example_trace": """
>>> from bootmix.mcmc import metropolis_hastings
>>> def log_density(a, b):
...     return -((a - 1) ** 2 + (b - 2) ** 2) / 2
>>> trace = metropolis_hastings(log_density, {"a": 0, "b": 0}, 5000, rng=0)""",
    # The drop-in for emcee.
    "example_sampler": """
>>> import numpy as np
>>> import bootmix.mcmc as emcee
>>> start = np.random.default_rng(0).normal(size=(16, 2))
>>> def log_prob(x):
...     return -x @ x / 2""",
    "example_run": """
{example_sampler}
>>> sampler = emcee.EnsembleSampler(16, 2, log_prob, rng=0)
>>> state = sampler.run_mcmc(start, 50)""",
    "older_start": """
log_prob0 : array_like of shape (nwalkers,), optional
    Deprecated. It replaces the log densities of `initial_state`.
rstate0 : tuple, optional
    Deprecated. It replaces the random state of `initial_state`.
blobs0 : array_like, optional
    Deprecated. It replaces the blobs of `initial_state`.""",
    "run_options": """
tune : bool, default False
    Whether to call each move's `tune` method after its steps.
skip_initial_state_check : bool, default False
    Whether to accept a start whose walkers fail `walkers_independent`.
thin_by : int, default 1
    The number of steps in one iteration. Only the last of them is stored.
thin : int, optional
    Deprecated in favour of `thin_by`. An iteration is then one step, and one iteration in
    this many is stored.
store : bool, default True
    Whether the backend keeps the steps.
progress : bool or str, default False
    Whether to show a progress bar. A string names one of tqdm's kinds, such as "notebook".
progress_kwargs : dict, optional
    Keyword arguments for tqdm.
checkpoint : str or path, optional
    A file to resume from, in place of the sampler's own. Steps that it holds are read instead
    of computed, and new steps are added to it.""",
    "mixing_warning": """
Warns
-----
RuntimeWarning
    If the start confines the walkers to a subspace, or some start outside the support. Also,
    from 100 iterations on, if walkers are stuck, keep spreading out, or stay far apart.""",
    "selection": """
flat : bool, default False
    Whether to join the axes of the steps and the walkers into one.
thin : int, default 1
    Return one stored step in this many.
discard : int, default 0
    The number of stored steps to leave out at the beginning.""",
    "selection_keywords": """
**selection : dict
    Keywords that choose the steps.

    {selection}""",
    "value_name": """
name : {"chain", "log_prob", "blobs"}
    What to read: the positions, the log densities or the blobs.""",
    "value_returned": """
Returns
-------
ndarray of shape (step, walker, ...), or None
    The values, with the first two axes joined if `flat` is true. It is None if you ask for
    blobs and there are none.

Raises
------
AttributeError
    If no steps have been stored.""",
    "ensemble_shape": """
nwalkers : int
    The number of walkers.
ndim : int
    The number of parameters.""",
    "grow": """
ngrow : int
    The number of steps to make room for, beyond those that are stored.
blobs : ndarray of shape (nwalkers, ...), or None
    The blobs of one step, which give the shape and dtype to store, or None if there are none.""",
    "save_step": """
state : State
    The walkers after the step, with their log densities and any blobs.
accepted : ndarray of bool, of shape (nwalkers,)
    Which walkers moved in the step.""",
    "file_options": """
dtype : dtype, optional
    The type of the stored positions and log densities. The default is that of a chain that is
    already in the file, or else float64.
compression : str or int, optional
    The filter with which h5py compresses the data, such as "gzip".
compression_opts : object, optional
    That filter's settings, such as a level from 0 to 9 for "gzip".""",
    "nsplits": """
nsplits : int, default 2
    The number of sets into which the walkers are divided. The sets take turns to move.""",
    "split_options": """
randomize_split : bool, default True
    Whether the walkers are dealt into sets afresh at each step.
live_dangerously : bool, default False
    Whether to allow fewer walkers than twice the number of parameters, which otherwise raises
    `RuntimeError`.""",
    "proposal_returned": """
Returns
-------
proposals : ndarray of shape (n, ndim)
    A proposed position for each walker.
log_factors : ndarray of shape (n,)
    The log of each proposal's Hastings factor, which is added to the difference of the log
    densities when the proposal is judged. It is 0 for a symmetric proposal.""",
    "get_proposal": """
Parameters
----------
s : ndarray of shape (n, ndim)
    The positions of the walkers whose turn it is.
c : list of ndarray
    The positions of the walkers in each of the other sets.
random : numpy.random.RandomState
    The source of all the proposal's random numbers.

{proposal_returned}""",
    "example_walkers": """
>>> import numpy as np
>>> from bootmix.mcmc import moves
>>> random = np.random.RandomState(0)
>>> moving, others = random.randn(2, 8, 2)""",
    "propose": """
Parameters
----------
model : bootmix.mcmc.model.Model
    What the sampler lends to the move. Its ``compute_log_prob_fn(coords)`` returns the log
    densities and blobs of many points, and its `random` is a `np.random.RandomState`. It also
    has `log_prob_fn`, for one point, and `map_fn`, which is the pool's or Python's `map`.
state : State
    The walkers before the step. It is changed in place.

Returns
-------
state : State
    The walkers after the step.
accepted : ndarray of bool, of shape (nwalkers,)
    Which walkers moved.""",
    "example_model": """
>>> import numpy as np
>>> from bootmix.mcmc import State, moves
>>> from bootmix.mcmc.model import Model
>>> random = np.random.RandomState(0)
>>> model = Model(None, lambda x: (-np.sum(x**2, axis=1), None), map, random)
>>> start = random.randn(8, 2)
>>> state = State(start, *model.compute_log_prob_fn(start))""",
}


def with_shared_text(documented: T) -> T:
    """Fill in the docstring of a function or a class, unless ``python -OO`` has dropped it."""
    if documented.__doc__:
        documented.__doc__ = _filled(documented.__doc__)
    return documented


def _filled(text: str) -> str:
    def entry(line: re.Match[str]) -> str:
        return indent(_filled(TEXTS[line[2]].lstrip("\n")), line[1])

    return re.sub(r"^( *)\{(\w+)\}$", entry, text, flags=re.MULTILINE)
