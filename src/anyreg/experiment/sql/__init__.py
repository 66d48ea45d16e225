"""Experiments whose rows stay in a database, which sends back only sums."""
