"""Curves, scores and statistics of what runs have learned."""
