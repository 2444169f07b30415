"""The local cache: objects, the key index, and their upkeep."""
