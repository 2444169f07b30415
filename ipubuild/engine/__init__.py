"""Cached steps: canonical encoding, code fingerprints, the store and the event log."""
