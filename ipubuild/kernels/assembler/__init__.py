"""The assembler. `builder` is its face for kernels written in Python, and `text` its face for plain text."""
