"""The ways to a graph: the builder, ONNX files, checkpoints and the built-in models."""
