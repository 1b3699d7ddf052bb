"""What a `Trace` does besides holding draws: names, functions of the draws, and conversions."""
