"""Kernels and settings that several algorithms share."""
