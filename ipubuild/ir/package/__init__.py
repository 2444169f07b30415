"""The package file: its schema, its reader and its verifier."""

PACKAGE_SUFFIX = ".ipupkg"
