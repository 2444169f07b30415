"""Machine code for a placed and scheduled program."""
