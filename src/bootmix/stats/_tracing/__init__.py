"""Recognise a user's statistic, by running it on stand-ins that record what it does."""
