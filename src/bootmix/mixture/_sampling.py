"""Draw rows from a fitted mixture, with scikit-learn's random numbers."""

from typing import Any

import numpy as np
from sklearn import mixture
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._validation.limits import require_memory


def sample(model: Any, n_samples: int) -> tuple[Array, Array]:
    check_is_fitted(model, "means_")
    if not n_samples >= 1:
        raise ValueError(
            f"Invalid value for 'n_samples': {n_samples}. The sampling requires at least one "
            "sample."
        )
    k, d = np.shape(model.means_)
    require_memory(16 * (d + 1) * int(n_samples), f"`n_samples={n_samples}`")
    if model.covariance_type in ("diag", "spherical"):
        return mixture.GaussianMixture.sample(model, n_samples)
    # NumPy factors a covariance by its SVD, which loses a column in far smaller units.
    covariances = np.broadcast_to(model.covariances_, (k, d, d)).astype(float)
    sds = np.sqrt(np.einsum("cii->ci", covariances))
    if (sds.max(axis=1) < 1e7 * sds.min(axis=1)).all() or not sds.all():
        return mixture.GaussianMixture.sample(model, n_samples)
    standard = mixture.GaussianMixture(k, random_state=model.random_state)
    standard.weights_, standard.means_ = model.weights_, np.zeros((k, d))
    standard.covariances_ = covariances / sds[:, None] / sds[..., None]
    rows, labels = standard.sample(n_samples)
    return np.asarray(model.means_)[labels] + rows * sds[labels], labels
