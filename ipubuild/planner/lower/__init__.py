"""From chosen plans to one program of per-tile work."""
