"""Where the elements of a tensor lie: on which tile, and in which order."""
