"""Elementwise kernels: a generator that compiles an expression to a loop."""
