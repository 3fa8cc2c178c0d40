"""Beam's runners on a cluster."""
