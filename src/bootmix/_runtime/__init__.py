"""What every family stands on: CPU variants, threads, seeds and the batch runner."""
