"""Random streams keyed by (seed, unit, part), in Python integers."""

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
