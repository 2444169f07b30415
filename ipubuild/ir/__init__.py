"""The records that cross from one layer to the next. Nothing here makes a decision."""
