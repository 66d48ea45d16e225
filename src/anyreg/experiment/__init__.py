"""`Experiment` and `plan`: per-arm sums, comparisons, health checks and decisions."""
