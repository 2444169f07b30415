"""The IPU21: topology, memory, kernel prices and constraints."""
