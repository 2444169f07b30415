"""Replaying exchange phases through the scheduler, and explaining the results."""
