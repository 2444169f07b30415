"""The tile emulator, which runs instruction words. `tile.Tile` is its face; the rest is compiled with numba."""
