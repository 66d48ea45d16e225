"""Least squares on a stream: per-epoch sums, and the intervals that they give."""
