"""Where graphs come from: the built-in models, checkpoints and ONNX files."""
