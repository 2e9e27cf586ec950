"""Compiles a scalar program for the CPU."""
