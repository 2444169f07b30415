"""Running one kernel alone, to test it or to time it."""
