"""The kernels, and the assembler that they are written in."""
