"""Finite models: how they are held, built and checked."""
