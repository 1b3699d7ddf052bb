"""Undo label switching in the draws of a mixture."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array


def relabel(weights: Array, means: Array, covariances: Array, fixed: list[Array]) -> None:
    """Permute each draw, in place, to lie closest to a pivot in Kullback-Leibler divergence.

    The first pivot is one draw, and the next ones are the posterior means so far (after Stephens
    2000). Components change places only with those whose `fixed` values are the same.
    """
    k = weights.shape[-1]
    values = np.hstack([np.zeros((k, 1)), *(array.reshape(k, -1) for array in fixed)])
    alike = (values[:, None] == values).all(axis=2)
    by_chain = weights, means, covariances
    blocks = [block.reshape(-1, *block.shape[2:], copy=False) for block in by_chain]
    pivot = [block[0].copy() for block in blocks]
    for round_number in range(5):
        changed = False
        for rows in gen_batches(len(blocks[0]), max(1, 2**18 // (k * blocks[2][0].size))):
            costs = _costs([block[rows] for block in blocks], pivot)
            order = _best_orders(np.where(alike, costs, np.inf))
            moved = rows.start + np.flatnonzero((order != np.arange(k)).any(axis=1))
            changed |= bool(len(moved))
            for block in blocks:
                block[moved] = block[moved[:, None], order[moved - rows.start]]
        pivot = [blocks[0].mean(axis=0), *(_average(block, blocks[0]) for block in blocks[1:])]
        if round_number and not changed:
            break

    order = np.arange(k)
    for members in map(np.flatnonzero, np.unique(alike, axis=0)):
        order[members] = members[np.argsort(blocks[1][:, members, 0].mean(axis=0))]
    for block in blocks:
        block[:] = block[:, order]


def _average(block: Array, weights: Array) -> Array:
    """By weight, so that an empty component's draws from the prior count for little."""
    weights = weights.reshape(weights.shape + (1,) * (block.ndim - 2)) + 1e-12
    return np.average(block, axis=0, weights=np.broadcast_to(weights, block.shape))


def _costs(draws: list[Array], pivot: list[Array]) -> Array:
    """(draw, pivot's component, draw's component): minus the expected log density, by weight."""
    (weights, means, covariances), precisions = draws, np.linalg.inv(pivot[2])
    gaps = means[:, None] - pivot[1][:, None]
    distances = np.einsum("npci,pij,npcj->npc", gaps, precisions, gaps, optimize=gaps.shape[-1] > 2)
    traces = np.einsum("pij,ncij->npc", precisions, covariances)
    constants = np.linalg.slogdet(pivot[2])[1] - 2 * np.log(pivot[0] + 1e-300)
    return weights[:, None] * (distances + traces + constants[:, None])


def _best_orders(costs: Array) -> Array:
    """For each draw, the component to put in each place."""
    places = costs.argmin(axis=1)  # if each component prefers another place, that is the answer
    orders = np.argsort(places, axis=1)
    for draw in np.flatnonzero((np.sort(places, axis=1) != np.arange(costs.shape[1])).any(axis=1)):
        orders[draw] = linear_sum_assignment(costs[draw])[1]
    return orders
