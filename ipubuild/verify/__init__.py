"""Checks that read only a package."""
