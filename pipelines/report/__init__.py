"""The page that `sihd report` writes."""
