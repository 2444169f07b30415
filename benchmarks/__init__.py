"""The recipe of `make bench`, and the tables that the docs show of its archive."""
