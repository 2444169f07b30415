"""The event log, and the questions that it answers about past runs."""
