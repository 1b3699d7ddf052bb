"""Where an ensemble keeps its steps."""
