"""The samplers for models whose conditionals are known."""
