"""Addresses for a program's buffers and rows."""
