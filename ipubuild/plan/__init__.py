"""Operator plans, their execution stages, their prices and the search."""
