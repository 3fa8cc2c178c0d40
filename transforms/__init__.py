"""Beam transforms, and the plain stages that they wire."""
