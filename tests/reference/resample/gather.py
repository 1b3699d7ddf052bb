"""The plain bootstrap's resamples."""

from itertools import islice

from reference.streams import indices


def resamples(sample, seed, units, part=0):
    n = sample.shape[-1]
    return sample[..., [list(islice(indices(seed, int(unit), part, n), n)) for unit in units]]
