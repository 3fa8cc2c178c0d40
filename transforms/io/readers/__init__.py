"""Files, messages and records, decoded into blocks."""
