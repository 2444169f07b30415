"""Running on a card: the file for the peer's loader, the runner that is given it, and the ladder of first trials."""
