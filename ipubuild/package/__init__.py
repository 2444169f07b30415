"""Scoring, the package format and its checks."""
