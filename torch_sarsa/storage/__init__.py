"""Run folders and study files."""
