"""Chooses each operator's layouts and kernels, and joins them into a program."""
