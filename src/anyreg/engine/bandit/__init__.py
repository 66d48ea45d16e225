"""Linear bandits: compiled rounds, and the slower bookkeeping between them."""
