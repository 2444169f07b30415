"""The conversion planner: how a tensor gets from one layout to another."""
