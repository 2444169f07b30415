"""The search for the plans that make the fastest program that fits."""
