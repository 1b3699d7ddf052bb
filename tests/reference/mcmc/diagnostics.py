"""R-hat and effective sample sizes, one quantity at a time."""

import numpy as np
from scipy import fft, stats
from scipy.special import ndtri


def autocovariance(chains):
    n = chains.shape[-1]
    spectrum = fft.rfft(chains - chains.mean(axis=-1, keepdims=True), 2 * n)
    return fft.irfft(spectrum.real**2 + spectrum.imag**2, 2 * n)[..., :n] / n


def plain_rhat(chains):
    n = chains.shape[1]
    between, within = chains.mean(axis=1).var(ddof=1), chains.var(axis=1, ddof=1).mean()
    return np.sqrt(between / within + (n - 1) / n)


def split(chains):
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def normal_scores(x):
    return ndtri((stats.rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))


def effective_size(chains):
    if not np.ptp(chains):
        return chains.size
    between = chains.mean(axis=1).var(ddof=1)
    return ess_from_autocovariances(autocovariance(chains).mean(axis=0), len(chains), between)


def ess_from_autocovariances(covariances, n_chains, between):
    """Geyer's rule: add the autocorrelations in pairs while those are positive, never rising."""
    n = len(covariances)
    within = covariances[0] * n / (n - 1)
    rho = 1 - (within - covariances) / (covariances[0] + between)
    rho[0] = 1
    pairs = rho[: 2 * max(1, (n - 1) // 2)].reshape(-1, 2).sum(axis=1)
    last = np.append(np.flatnonzero(pairs <= 0), len(pairs) - 1)[0]
    tail = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + tail
    return n_chains * n / max(time, 1 / np.log10(n_chains * n))


@np.errstate(all="ignore")
def diagnose(x):
    """The columns of `Trace.summary()`, for the (chain, draw) draws of one quantity."""
    halves = split(x)
    folded = np.abs(halves - np.median(halves))
    return {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        "95% low": np.quantile(x, 0.025),
        "95% high": np.quantile(x, 0.975),
        "mcse": x.std(ddof=1) / np.sqrt(effective_size(halves)),
        "bulk ess": effective_size(normal_scores(halves)),
        "tail ess": min(effective_size(1.0 * (halves <= q)) for q in np.quantile(x, [0.05, 0.95])),
        "rhat": np.fmax(plain_rhat(normal_scores(halves)), plain_rhat(normal_scores(folded))),
    }
