"""What engineers use beside a build: reports, the profile, benchmarks, archives and hardware measurements."""
