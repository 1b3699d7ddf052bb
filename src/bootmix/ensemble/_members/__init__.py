"""What ensembles share: their members' resamples, fits, metadata and errors."""
