"""The tile's instruction set: its encodings, operands and control registers, and the disassembler."""
