"""Compiles a scalar program for a CUDA device."""
