"""What is resampled, and how each scheme draws from it."""
