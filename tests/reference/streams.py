"""Random streams keyed by (seed, unit, part), in Python integers."""

import math
from itertools import islice

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
LANES = 8


def mix(z):
    z &= MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def rotate(x, bits):
    return (x << bits | x >> 64 - bits) & MASK


def xoshiro(state):
    a, b, c, d = state
    while True:
        yield rotate(a + d & MASK, 23) + a & MASK
        a, b, c, d = a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 17 & MASK), rotate(b ^ d, 45)


def state_words(seed, unit, part):
    """Four words for the single stream, then four for each lane."""
    a = mix(seed["low"] + GOLDEN * unit)
    b = mix(seed["high"] + a + GOLDEN * part)
    counters = [a + GOLDEN * i & MASK for i in range(4 + 4 * LANES)]
    return [(product := c * (c ^ b)) >> 64 ^ product & MASK for c in counters]


def stream_words(seed, unit, part, count):
    return list(islice(xoshiro(state_words(seed, unit, part)[:4]), count))


def indices(seed, unit, part, n):
    """Uniform integers below n, without end: the lanes take turns, each giving two 32-bit words."""
    state = state_words(seed, unit, part)[4:]
    lanes = [xoshiro(state[lane::LANES]) for lane in range(LANES)]
    for words in zip(*lanes, strict=True):
        for word in words:
            for half in (word % 2**32, word >> 32):
                index, remainder = divmod(half * n, 2**32)
                if remainder >= 2**32 % n:
                    yield index


def _ziggurat_edges():
    area, tail = 0.004928673233974658, 3.654152885361009
    edges = [area / math.exp(-(tail**2) / 2), tail]
    while len(edges) < 256:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    return [*edges, 0]


EDGES = _ziggurat_edges()


class Stream:
    """The variates that the samplers draw from the single stream."""

    def __init__(self, seed, unit, part):
        self.words = xoshiro(state_words(seed, unit, part)[:4])

    def uniform(self):
        return ((next(self.words) >> 12) + 0.5) / 2**52

    def below(self, n):
        while True:
            index, remainder = divmod((next(self.words) >> 32) * n, 2**32)
            if remainder >= 2**32 % n:
                return index

    def normal(self):
        """A point in one of 256 layers of equal area, kept if it lies under the density."""
        while True:
            word = next(self.words)
            layer, signed = word % 256, word - (word >> 63 << 64)
            x = (signed >> 11 | 1) / 2**52 * EDGES[layer]
            if abs(x) < EDGES[layer + 1]:
                return x
            while layer == 0:
                excess = -math.log(self.uniform()) / EDGES[1]
                if -2 * math.log(self.uniform()) > excess**2:
                    return math.copysign(EDGES[1] + excess, x)
            low, high = (math.exp(-(edge**2) / 2) for edge in EDGES[layer : layer + 2])
            if low + self.uniform() * (high - low) < math.exp(-(x**2) / 2):
                return x
