"""Kernels that copy, clear and reorder data."""
