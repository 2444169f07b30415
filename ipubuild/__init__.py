"""A compiler for the Graphcore IPU21 that never does the same work twice."""
