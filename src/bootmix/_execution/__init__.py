"""Running work: in batches, on executors or MPI ranks, and through checkpoints."""
