"""The data that the job passes along: blocks of rows, their windows, and refused records."""
