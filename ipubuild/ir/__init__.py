"""What crosses a layer: records, with their printing and their geometry."""
