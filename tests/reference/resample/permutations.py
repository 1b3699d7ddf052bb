"""The permutations of a test. `blocks` has, for each stratum, its positions in each sample."""

from itertools import chain, combinations, permutations, product

import numpy as np

from reference.streams import Stream


def rows(blocks, n_reordered, exact, seed, unit):
    """Each sample's rows, where every row is a position and the samples lie one after another.

    If `n_reordered` is not 0, that many samples are each reordered, and a block has one list.
    """
    stream = Stream(seed, unit, 0)
    pooled = [[*chain(*block)] for block in blocks]
    places, n = [*chain(*pooled)], sum(map(len, pooled))
    if n_reordered:
        pooled *= n_reordered
        if exact:
            drawn = list(product(*map(permutations, pooled)))[unit]
        else:
            drawn = [_shuffled(stream, block) for block in pooled]
        return list(np.concatenate(drawn).reshape(-1, n)[:, np.argsort(places)])
    sizes = [[len(own) for own in block] for block in blocks]
    if exact:
        drawn = list(product(*map(_splits, pooled, sizes)))[unit]
    elif all(own == [1, 1] for own in sizes):
        words = [next(stream.words) for _ in range(0, len(blocks), 32)]
        drawn = [x[::-1] if words[b // 32] >> 2 * b % 64 & 1 else x for b, x in enumerate(pooled)]
    else:
        labels = [_labels(stream, own) for own in sizes]
        drawn = [
            _shuffled(stream, np.array(block, int)[found == sample].tolist())
            for block, found in zip(pooled, labels, strict=True)
            for sample in range(len(sizes[0]))
        ]
    found = np.concatenate(drawn).astype(int)[np.argsort(places)]
    return np.split(found, np.sum(sizes, axis=0).cumsum()[:-1])


def interpret(statistic, blocks, n_reordered, exact, seed, unit):
    """The statistic of one permutation's rows."""
    return statistic(*rows(blocks, n_reordered, exact, seed, unit))


def _shuffled(stream, items):
    items = list(items)
    for i in range(1, len(items)):
        if i % 2:  # a word serves two steps
            halves = divmod(next(stream.words), 2**32)
        j, remainder = divmod(halves[1 - i % 2] * (i + 1), 2**32)
        if remainder < 2**32 % (i + 1):
            j = stream.below(i + 1)
        items[i], items[j] = items[j], items[i]
    return items


def _splits(items, sizes):
    if not sizes:
        return [[]]
    return [
        [*taken, *rest]
        for taken in combinations(items, sizes[0])
        for rest in _splits([item for item in items if item not in taken], sizes[1:])
    ]


def _labels(stream, sizes):
    """Many positions of two samples toss coins, and random ones are turned to mend the count."""
    n, wanted, labels = sum(sizes), sizes[-1], []
    if len(sizes) != 2 or n < 64:
        return np.array(_shuffled(stream, np.repeat(range(len(sizes)), sizes)))
    chance = (512 * wanted + n) // (2 * n)  # in 256ths
    while len(labels) < n:
        word = 2**64 - 1 if chance == 256 else 0
        for digit in f"{chance % 256:08b}".rstrip("0")[::-1]:
            word = word | next(stream.words) if digit == "1" else word & next(stream.words)
        labels += [word >> place & 1 for place in range(64)]
    labels = np.array(labels[:n])
    lacking = int(labels.sum() < wanted)
    while labels.sum() != wanted:
        labels[stream.below(n)] = lacking
    return labels
