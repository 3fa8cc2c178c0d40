"""Saved state, and its formats."""
