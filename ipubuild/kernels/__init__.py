"""The tile kernels: what each costs."""
