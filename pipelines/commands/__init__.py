"""One module for each command of `sihd`."""
