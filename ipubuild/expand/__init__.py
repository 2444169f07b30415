"""From execution stages to one program of per-tile work."""
