"""`Bandit` and `PolicyValue`: policies, their logs, and what other policies would earn."""
