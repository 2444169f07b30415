"""Judges packages. It shares no code with the layers that make them."""
