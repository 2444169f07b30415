"""A compiler for the Graphcore IPU21 that never does the same work twice."""

from ipubuild.engine.sources import pin_imports as _pin_imports

_pin_imports()
