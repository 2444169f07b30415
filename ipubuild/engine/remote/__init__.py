"""Other machines: shared caches and clusters."""
