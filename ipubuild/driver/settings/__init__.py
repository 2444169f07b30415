"""What users write: parameters, plan files, and where the project keeps things."""
