"""The samplers for a user's own density or conditionals, one in each file."""
