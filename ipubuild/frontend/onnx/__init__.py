"""Importing ONNX files. `importer.py` is the step, and lists the passes in order."""
