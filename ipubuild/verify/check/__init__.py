"""Proves that a package obeys the rules of the chip."""
