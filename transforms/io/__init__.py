"""Reading the input, and writing the output tables."""
