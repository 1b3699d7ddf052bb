# The bootstrap's kernels.
