"""Cycle counts that somebody measured on an IPU, kept to judge the cost model by. None validates a package."""
