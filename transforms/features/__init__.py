"""Which columns become features, and how."""
