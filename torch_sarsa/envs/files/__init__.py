"""Models read from files."""
