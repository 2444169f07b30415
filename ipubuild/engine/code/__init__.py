"""What code a step depends on: sources, fingerprints and compiled machine code."""
