"""A user's function of a vector of parameters, such as a log density, as compiled programs."""
