"""The posterior over subsets of the predictors, by enumeration or by sampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.special import betaln

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.merge import add_in_order
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace, run_batches
from bootmix._execution.jobs import collect, run_job
from bootmix._validation.limits import require_memory
from bootmix.ensemble._subsets.design import Design


class Space:
    """The models as subsets/enumeration.pyx describes them, for y and columns of length 1."""

    least_rss = 1e-13  # which is rounding error
    least_pivot = 1e-10  # without a factor, every pivot is far above this or far below it

    def __init__(self, design: Design, n: int, g: float | None, beta_binomial: bool) -> None:
        """Without `g`, the criterion is BIC."""
        self.gram, self.factor, self.p = design.gram, design.factor, len(design.gram) - 1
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
    moments: Array  # the lower triangle of the mean of v v', for v = (-1, coefficients) or z
    inclusion: Array
    variance: float  # the mean of scales[k] (offset + rss)
    top_subsets: Array
    top_probabilities: Array
    disagreement: float = 0  # the largest standard error of an inclusion probability


class _Blocks:
    """The job of visiting blocks of subsets, to rank them or to sum weights relative to `top`."""

    def __init__(self, space: Space, n_top: int, top: float = 0) -> None:
        self.space, self.n_top, self.top = space, n_top, top
        self.seconds = 8 * 2**space.n_free * (4e-8 if space.factor else 6e-9)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(thread_count(), 256))

    def compute(self, start: int, stop: int) -> Any:
        threads = thread_count(self.seconds * (stop - start))
        found = kernels.enumeration.search(self.space, start, stop, threads, self.n_top, self.top)
        return _best(found[0].ravel(), found[1].ravel(), self.n_top) if self.n_top else found


def _best(scores: Array, subsets: Array, n_top: int) -> tuple[Array, Array]:
    best = np.lexsort((subsets, -scores))[: min(n_top, np.sum(scores > -np.inf))]
    return scores[best], subsets[best]


def enumerate_subsets(space: Space, n_top: int) -> Posterior:
    """One pass finds the best subsets, and a second sums weights relative to the very best."""
    p, blocks = space.p, range(max(1, 2 ** (space.p - space.n_free) // 8))
    scores, subsets = np.empty(0), np.empty(0, np.int64)
    totals = np.zeros((p + 1) * (p + 2) // 2 + p + 1)

    def rank(start: int, stop: int, more: tuple[Array, Array]) -> None:
        nonlocal scores, subsets
        scores, subsets = _best(np.append(scores, more[0]), np.append(subsets, more[1]), n_top)

    run_job(_Blocks(space, min(n_top, 2**p)), blocks, rank)
    run_job(_Blocks(space, 0, scores[0]), blocks, lambda *batch: add_in_order(totals, batch[2]))
    moments, means = np.zeros((p + 1, p + 1)), totals / totals[0]
    moments[np.tril_indices(p + 1)] = means[: -p - 1]
    members = subsets[:, None] >> np.arange(p) & 1 > 0
    probabilities = np.exp(scores - scores[0]) / totals[0]
    return Posterior(moments, means[-p - 1 : -1], means[-1], members, probabilities)


class _Walks:
    """The job of running whole chains. Each gives its subsets, their scores, and its sums."""

    def __init__(self, space: Space, n_warmup: int, n_steps: int, seed: Seed) -> None:
        self.space, self.n_warmup, self.n_steps, self.seed = space, n_warmup, n_steps, seed
        self.seconds = 1e-9 * n_steps * (100 * space.p + 0.05 * space.p**2 * space.most)
        self.seconds *= 10 if space.factor else 1
        # Columns that explain y only together are out of reach from the empty model.
        _, pivots, rank, _ = lapack.dpstrf(space.gram[1:, 1:], tol=1e3 * space.least_pivot)
        rank = space.p if space.factor else rank  # the kernel then leaves out what is collinear
        taken = pivots[: min(rank, space.most if space.most == space.p else space.most // 2)] - 1
        self.large = np.packbits(np.isin(np.arange(space.p), taken), bitorder="little")

    def pace(self) -> Pace:
        return KernelPace(self.seconds)

    def compute(self, first: int, last: int) -> list[tuple[Array, Array, Array]]:
        count, q, segment = last - first, self.space.p + 1, kernels.walk.SEGMENT_SWEEPS
        subsets = np.zeros((count, self.n_steps + 1, (q + 6) // 8), np.uint8)
        scores, sums = np.zeros((count, self.n_steps + 1)), np.zeros((count, q * q + q + 16))
        subsets[1 - first % 2 :: 2, 0] = self.large
        seconds = self.seconds / self.n_steps * segment * count

        def work(start: int, stop: int) -> None:
            steps = start * segment, min(stop * segment, self.n_steps), self.n_warmup
            threads = min(count, thread_count(seconds * (stop - start)))
            kernels.walk.advance(
                self.space, self.seed, first, *steps, subsets, scores, sums, threads
            )

        run_batches(work, range(-(-self.n_steps // segment)), KernelPace(seconds))
        return list(zip(subsets, scores, sums, strict=True))


def sample_subsets(space: Space, n_top: int, n_draws: int, n_chains: int, seed: Seed) -> Posterior:
    """Chains start from the empty and the largest model in turn, and discard a tenth as warm-up."""
    p, q, n_warmup = space.p, space.p + 1, n_draws // 10
    n_steps, size = n_warmup + n_draws, -(-p // 8)
    require_memory(
        2 * n_chains * (8 * q * q + n_steps * (size + 8)),
        f"`n_chains={n_chains}`, with `n_draws={n_draws}` on {p} columns,",
    )
    walks = collect(_Walks(space, n_warmup, n_steps, seed), range(n_chains))
    # A chain that stayed this far down saw nothing of weight, even if it stood for all 2^p subsets.
    bar = max(scores[n_warmup + 1 :].max() for _, scores, _ in walks) - p * np.log(2) - 20
    walks = [walk for walk in walks if walk[1][n_warmup + 1 :].max() > bar]
    # One that was still down there after its warm-up would give those subsets too much weight.
    settled = [walk for walk in walks if walk[1][n_warmup + 1] > bar]
    walks = settled if len(settled) > 1 else walks
    subsets, scores, sums = map(np.array, zip(*walks, strict=True))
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
        float(by_chain.std(axis=0).max() / np.sqrt(max(len(walks) - 1, 1))),
    )
