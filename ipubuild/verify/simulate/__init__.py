"""Running a package on simulated tiles."""
