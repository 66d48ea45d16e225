"""Comparisons of arms: per-arm sums, read with the linear engine's boundaries and guards."""
