"""The ipubuild command."""
