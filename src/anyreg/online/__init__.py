"""Self-normalised concentration by sequential probability assignment."""
