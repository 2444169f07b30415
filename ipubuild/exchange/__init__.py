"""Exchange phases: scheduling, row encoding and the row checker."""
