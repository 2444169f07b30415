"""The emulator, which runs instruction words: one tile in `tile.py`, and a package on the whole chip in `loader.py`."""
