"""The IPU21: its memory map, its exchange fabric and its number formats."""
