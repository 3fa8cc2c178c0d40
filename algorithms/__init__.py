"""The mathematics, on arrays. Nothing here imports an engine or reads a file."""
