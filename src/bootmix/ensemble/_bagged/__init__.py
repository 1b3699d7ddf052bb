"""The parts of an ensemble that averages its fits to resamples, as bagging does."""
