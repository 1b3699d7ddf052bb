"""Fit logistic and Poisson regressions by their likelihoods."""
