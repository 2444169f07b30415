"""When each transfer of an exchange starts."""
