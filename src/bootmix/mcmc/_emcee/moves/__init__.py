"""The moves of an ensemble, and the table of them that its kernel takes."""
