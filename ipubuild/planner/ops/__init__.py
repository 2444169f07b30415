"""One generator of plans, with their execution stages, for each family of operators."""
