"""Choose the cheapest exact way to evaluate a recorded statistic on resamples and jackknives."""
