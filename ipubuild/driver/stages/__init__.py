"""What the DVC stages that build do, and what every stage guards against."""
