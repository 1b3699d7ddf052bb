"""What compiled statistics are made of: sums, order statistics and rank statistics."""
