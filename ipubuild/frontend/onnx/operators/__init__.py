"""The translations of ONNX operators, one file for each job. `catalog.py` joins their tables."""
