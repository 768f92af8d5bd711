"""Kernels and their host loops: arrays in, arrays out."""
