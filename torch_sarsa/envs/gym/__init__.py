"""Gymnasium environments as tasks."""
