"""The drop-in for emcee's `EnsembleSampler`."""
