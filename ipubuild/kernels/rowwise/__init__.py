"""Kernels that take statistics of rows: norms, softmax, reductions, and those of attention."""
