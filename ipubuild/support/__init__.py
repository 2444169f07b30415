"""Small helpers that know nothing of the compiler: arrays, error classes, wording and tables."""
