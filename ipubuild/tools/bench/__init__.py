"""The measurements behind docs/benchmarks.md. Each gives rows of figures, as dicts."""
