"""Archives: measurements, kept with all that is needed to make them again. docs/archives.md describes the files."""
