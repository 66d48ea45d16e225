"""Lengths of time. Timestamps count microseconds, and windows seconds."""

HOUR_SECONDS = 3_600
DAY_SECONDS = 24 * HOUR_SECONDS

# In microseconds.
SECOND = 10**6
HOUR = HOUR_SECONDS * SECOND
DAY = DAY_SECONDS * SECOND
