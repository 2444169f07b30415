"""Passes, each from a graph to a graph. Every front end gets them."""
