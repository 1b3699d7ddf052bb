"""Bayesian averaging over subsets of the predictors, from its definition."""
