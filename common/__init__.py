"""Errors, and the phrases of messages, which every layer uses."""
