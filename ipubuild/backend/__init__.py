"""From a linked program to a package: addresses, schedules, machine code and cycles."""
