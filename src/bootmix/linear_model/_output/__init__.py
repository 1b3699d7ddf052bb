"""What a fitted regression gives back: predictions, summaries and warnings."""
