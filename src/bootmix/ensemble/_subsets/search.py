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
from bootmix.ensemble._subsets.standardised import StandardisedData

LEAST_RSS = 1e-13  # which is rounding error, for y of length 1
LEAST_PIVOT = 1e-10  # without a factor, every pivot is far above this or far below it


class ModelSpace:
    """The subsets and their scores, as subsets/enumeration.pyx describes them."""

    def __init__(self, data: StandardisedData, g: float | None, beta_binomial: bool) -> None:
        """Without `g`, the criterion is BIC."""
        self.gram, self.factor, self.p, n = data.gram, data.factor, len(data.gram) - 1, data.n_rows
        self.max_size, self.n_free = min(self.p, n - 2), min(max(self.p - 3, 0), 13)
        k = np.arange(self.p + 1)
        if g is None:
            self.shrink, offset, power, cost = 1.0, 0.0, n / 2, np.log(n) / 2
            scales = 1 / np.maximum(n - 1 - k, 1)
        else:  # the kernels work with least-squares coefficients, and `shrink` is applied after
            self.shrink, offset, power, cost = g / (1 + g), 1 / g, (n - 1) / 2, np.log1p(g) / 2
            scales = np.full(len(k), 1 / (n - 3))
        prior = betaln(1 + k, 1 + self.p - k) if beta_binomial else 0
        by_size = np.where(k <= self.max_size, prior - cost * k, -np.inf)
        self.score_terms = {"by_size": by_size, "scales": scales, "power": power, "offset": offset}
        self.score_terms |= {"least_rss": LEAST_RSS, "least_pivot": LEAST_PIVOT}
        # No subset fits better than all the columns do. The 1 allows for rounding.
        self.ceiling = by_size.max() - power * np.log(offset + max(data.unexplained, LEAST_RSS)) + 1


@dataclass
class SubsetPosterior:
    moments: Array  # the lower triangle of the mean of v v', for v = (-1, coefficients) or z
    inclusion: Array
    variance: float  # the mean of scales[k] (offset + rss)
    top_subsets: Array
    top_probabilities: Array
    disagreement: float = 0  # the largest standard error of an inclusion probability


class _EnumerationJob:
    """Visits blocks of subsets, to find the `n_top` best and to sum weights relative to `peak`."""

    def __init__(self, space: ModelSpace, n_top: int, peak: float) -> None:
        self.seconds = 8 * 2**space.n_free * (4e-8 if space.factor else 4e-9)
        self.n_top, factor, lower = n_top, space.factor, np.tri(space.p + 1, dtype=bool)
        matrix = space.gram
        if factor:  # its root, as a square, lower triangular matrix
            matrix = np.vstack([np.zeros_like(matrix[len(factor.root) :]), factor.root[::-1]])
        self.arguments: dict[str, Any] = space.score_terms | {
            "matrix": matrix[lower],
            "tolerances": factor and factor.tolerances,
            "from_coefficients": factor and factor.from_coefficients[lower],
            "n_free": space.n_free,
            "peak": peak,
        }

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(thread_count(), 256))

    def compute(self, start: int, stop: int) -> Any:
        threads = thread_count(self.seconds * (stop - start))
        scores, subsets, *sums = kernels.enumeration.visit_subsets(
            **self.arguments, start=start, stop=stop, n_best=self.n_top, n_threads=threads
        )
        return _best(scores.ravel(), subsets.ravel(), self.n_top), sums


def _best(scores: Array, subsets: Array, n_top: int) -> tuple[Array, Array]:
    best = np.lexsort((subsets, -scores))[: min(n_top, np.sum(scores > -np.inf))]
    return scores[best], subsets[best]


def _visit_all(space: ModelSpace, n_top: int, peak: float) -> tuple[Array, Array, list[Array]]:
    """The best scores and subsets, and the three sums with weights relative to `peak`."""
    p, blocks = space.p, range(max(1, 2 ** (space.p - space.n_free) // 8))
    scores, subsets = np.empty(0), np.empty(0, np.int64)
    totals = [np.zeros(size) for size in ((p + 1) * (p + 2) // 2, p, 1)]

    def add(start: int, stop: int, found: Any) -> None:
        nonlocal scores, subsets
        best, sums = found
        scores, subsets = _best(np.append(scores, best[0]), np.append(subsets, best[1]), n_top)
        for total, more in zip(totals, sums, strict=True):
            add_in_order(total, more)

    run_job(_EnumerationJob(space, min(n_top, 2**p), peak), blocks, add)
    return scores, subsets, totals


def enumerate_subsets(space: ModelSpace, n_top: int) -> SubsetPosterior:
    """One pass is enough, unless the best score is so far from the ceiling as to lose weights."""
    p, peak = space.p, space.ceiling
    scores, subsets, totals = _visit_all(space, n_top, peak)
    if not peak - 300 < scores[0] <= peak:
        peak = scores[0]
        scores, subsets, totals = _visit_all(space, n_top, peak)
    weight, moments = totals[0][0], np.zeros((p + 1, p + 1))  # that moment is of v[0]^2 = 1
    moments[np.tri(p + 1, dtype=bool)], inclusion, variance = (total / weight for total in totals)
    members = subsets[:, None] >> np.arange(p) & 1 > 0
    probabilities = np.exp(scores - peak) / weight
    return SubsetPosterior(moments, inclusion, variance[0], members, probabilities)


class _GibbsJob:
    """Runs whole chains. Each gives its subsets, their scores, and its three sums."""

    def __init__(self, space: ModelSpace, n_warmup: int, n_steps: int, seed: Seed) -> None:
        self.p, self.n_warmup, self.n_steps, factor = space.p, n_warmup, n_steps, space.factor
        self.seconds = 1e-9 * n_steps * (100 * space.p + 0.05 * space.p**2 * space.max_size)
        self.seconds *= 10 if factor else 1
        # Columns that explain y only together are out of reach from the empty model.
        _, pivots, rank, _ = lapack.dpstrf(space.gram[1:, 1:], tol=1e3 * LEAST_PIVOT)
        rank = space.p if factor else rank  # the kernel then leaves out what is collinear
        size = space.p if space.max_size == space.p else space.max_size // 2
        taken = pivots[: min(rank, size)] - 1
        self.largest_model = np.packbits(np.isin(np.arange(space.p), taken), bitorder="little")
        self.arguments: dict[str, Any] = space.score_terms | {
            "gram": space.gram,
            "root": factor and factor.root,
            "tolerances": factor and factor.tolerances,
            "from_coefficients": factor and factor.from_coefficients.T.copy(),
            "max_size": space.max_size,
            "seed": seed,
        }

    def pace(self) -> Pace:
        return KernelPace(self.seconds)

    def compute(self, first: int, last: int) -> list[tuple[Any, ...]]:
        count, p, segment = last - first, self.p, kernels.subset_gibbs.SEGMENT_SWEEPS
        subsets = np.zeros((count, self.n_steps + 1, (p + 7) // 8), np.uint8)
        subsets[1 - first % 2 :: 2, 0] = self.largest_model
        scores, moments = np.zeros((count, self.n_steps + 1)), np.zeros((count, p + 1, p + 1))
        inclusions = np.zeros((count, p + 16))  # padded, so that chains share no cache line
        results = subsets, scores, moments, inclusions, np.zeros(count)
        seconds = self.seconds / self.n_steps * segment * count

        def work(start: int, stop: int) -> None:
            steps = start * segment, min(stop * segment, self.n_steps), self.n_warmup
            threads = min(count, thread_count(seconds * (stop - start)))
            kernels.subset_gibbs.run_sweeps(first, *steps, *results, threads, **self.arguments)

        run_batches(work, range(-(-self.n_steps // segment)), KernelPace(seconds))
        return list(zip(*results, strict=True))


def sample_subsets(
    space: ModelSpace, n_top: int, n_draws: int, n_chains: int, seed: Seed
) -> SubsetPosterior:
    """Chains start from the empty and the largest model in turn, and discard a tenth as warm-up."""
    p, q, n_warmup = space.p, space.p + 1, n_draws // 10
    n_steps, size = n_warmup + n_draws, -(-p // 8)
    require_memory(
        2 * n_chains * (8 * q * q + n_steps * (size + 8)),
        f"`n_chains={n_chains}`, with `n_draws={n_draws}` on {p} columns,",
    )
    chains = collect(_GibbsJob(space, n_warmup, n_steps, seed), range(n_chains))
    subsets, scores, moments, inclusions, variances = map(np.array, zip(*chains, strict=True))
    del chains
    scores = scores[:, n_warmup + 1 :]
    # A chain that stayed this far down saw nothing of weight, even if it stood for all 2^p subsets.
    lowest = scores.max() - p * np.log(2) - 20
    # One that was still down there after its warm-up would give those subsets too much weight.
    settled = scores[:, 0] > lowest
    kept = settled if settled.sum() > 1 else scores.max(axis=1) > lowest
    by_chain = inclusions[kept, :p] / n_draws
    visited = subsets[kept, n_warmup + 1 :].reshape(-1, size)
    _, first, visits = np.unique(visited.view(f"V{size}"), return_index=True, return_counts=True)
    scores = scores[kept].ravel()[first]
    best = np.argsort(-scores, kind="stable")[:n_top]
    # Their odds against each other are known, so only their joint share of the visits is noisy.
    odds = np.exp(scores[best] - scores[best[0]])
    return SubsetPosterior(
        np.tril(moments[kept].mean(axis=0) / n_draws),
        by_chain.mean(axis=0),
        sum(variances[kept]) / len(by_chain) / n_draws,
        np.unpackbits(visited[first[best]], axis=1, count=p, bitorder="little") > 0,
        odds / odds.sum() * visits[best].sum() / len(visited),
        float(by_chain.std(axis=0).max() / np.sqrt(max(len(by_chain) - 1, 1))),
    )
