"""Settings, and the wiring that calls each layer's steps in turn."""
