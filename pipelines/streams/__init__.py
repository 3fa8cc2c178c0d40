"""`sihd run` on a live stream, for each engine."""
