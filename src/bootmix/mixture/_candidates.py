"""The name by which `ensemble` imports `score_resample_fits`."""

from bootmix.mixture._resample_fits import score_resample_fits as candidate_scores

__all__ = ["candidate_scores"]
