"""Convolutions, pools and resampling, written in views and the operators of the table. Channels are the last axis."""
