"""The posterior over subsets of the predictors, by enumeration or by sampling."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from bootmix._runtime import kernels
from bootmix._runtime.arrays import Array, require_memory
from bootmix._runtime.batches import KernelPace, run_batches
from bootmix._runtime.kernels.merge import add_in_order
from bootmix._runtime.seeds import Seed
from bootmix._runtime.threads import thread_count


class Space:
    """The models as subsets/enumeration.pyx describes them, for y and columns of length 1."""

    least_rss = 1e-13  # which is rounding error
    least_pivot = 1e-10

    def __init__(self, gram: Array, n: int, g: float | None, beta_binomial: bool) -> None:
        """Without `g`, the criterion is BIC."""
        self.gram, self.p = gram, len(gram) - 1
        self.most, self.n_free = min(self.p, n - 2), min(max(self.p - 3, 0), 13)
        k = np.arange(self.p + 1)
        if g is None:
            self.shrink, self.offset, self.power, cost = 1.0, 0.0, n / 2, np.log(n) / 2
            self.scales = 1 / np.maximum(n - 1 - k, 1)
        else:  # the kernels work with least-squares coefficients, and `shrink` is applied after
            self.shrink, self.offset, self.power = g / (1 + g), 1 / g, (n - 1) / 2
            self.scales, cost = np.full(len(k), 1 / (n - 3)), np.log1p(g) / 2
        prior = betaln(1 + k, 1 + self.p - k) if beta_binomial else 0
        self.by_size = np.where(k <= self.most, prior - cost * k, -np.inf)


@dataclass
class Posterior:
    moments: Array  # the lower triangle of the mean of v v', for v = (-1, coefficients)
    inclusion: Array
    variance: float  # the mean of scales[k] (offset + rss)
    top_subsets: Array
    top_probabilities: Array
    disagreement: float = 0  # the largest standard error of an inclusion probability


def enumerate_subsets(space: Space, n_top: int) -> Posterior:
    """One pass finds the best subsets, and a second sums weights relative to the very best."""
    p, blocks = space.p, range(max(1, 2 ** (space.p - space.n_free) // 8))
    seconds = 8 * 2**space.n_free * 6e-9
    scores, subsets = np.empty(0), np.empty(0, np.int64)
    totals = np.zeros((p + 1) * (p + 2) // 2 + p + 1)

    def rank(start: int, stop: int) -> None:
        nonlocal scores, subsets
        threads = thread_count(seconds * (stop - start))
        more = kernels.enumeration.search(space, start, stop, threads, min(n_top, 2**p))
        scores, subsets = np.append(scores, more[0]), np.append(subsets, more[1])
        best = np.lexsort((subsets, -scores))[: min(n_top, np.sum(scores > -np.inf))]
        scores, subsets = scores[best], subsets[best]

    def add(start: int, stop: int) -> None:
        threads = thread_count(seconds * (stop - start))
        add_in_order(totals, kernels.enumeration.search(space, start, stop, threads, 0, scores[0]))

    for work in (rank, add):
        run_batches(work, blocks, KernelPace(seconds, max(thread_count(), 256)))
    moments, means = np.zeros((p + 1, p + 1)), totals / totals[0]
    moments[np.tril_indices(p + 1)] = means[: -p - 1]
    members = subsets[:, None] >> np.arange(p) & 1 > 0
    probabilities = np.exp(scores - scores[0]) / totals[0]
    return Posterior(moments, means[-p - 1 : -1], means[-1], members, probabilities)


def sample_subsets(space: Space, n_top: int, n_draws: int, n_chains: int, seed: Seed) -> Posterior:
    """Chains start from the empty model, and discard a tenth as many sweeps as they keep."""
    p, q, n_warmup, segment = space.p, space.p + 1, n_draws // 10, kernels.walk.SEGMENT_SWEEPS
    n_steps, size = n_warmup + n_draws, -(-p // 8)
    require_memory(
        n_chains * (8 * q * q + n_steps * (size + 8)), f"`n_draws={n_draws}` on {p} columns"
    )
    subsets = np.zeros((n_chains, n_steps + 1, size), np.uint8)
    scores, sums = np.zeros((n_chains, n_steps + 1)), np.zeros((n_chains, q * q + q + 16))
    seconds = 1e-9 * segment * n_chains * (100 * p + 0.05 * p * p * space.most)

    def work(start: int, stop: int) -> None:
        steps = start * segment, min(stop * segment, n_steps), n_warmup
        threads = min(n_chains, thread_count(seconds * (stop - start)))
        kernels.walk.advance(space, seed, *steps, subsets, scores, sums, threads)

    run_batches(work, range(-(-n_steps // segment)), KernelPace(seconds))
    by_chain, means = sums[:, q * q : q * q + p] / n_draws, sums.mean(axis=0) / n_draws
    visited = subsets[:, n_warmup + 1 :].reshape(-1, size)
    _, first, visits = np.unique(visited.view(f"V{size}"), return_index=True, return_counts=True)
    scores = scores[:, n_warmup + 1 :].ravel()[first]
    best = np.argsort(-scores, kind="stable")[:n_top]
    # Their odds against each other are known, so only their joint share of the visits is noisy.
    odds = np.exp(scores[best] - scores[best[0]])
    return Posterior(
        np.tril(means[: q * q].reshape(q, q)),
        by_chain.mean(axis=0),
        means[q * q + p],
        np.unpackbits(visited[first[best]], axis=1, count=p, bitorder="little") > 0,
        odds / odds.sum() * visits[best].sum() / len(visited),
        float(by_chain.std(axis=0, ddof=1).max() / np.sqrt(n_chains)),
    )
