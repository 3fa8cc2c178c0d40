"""Published stream clustering algorithms, one a file, and the parts that they share."""
