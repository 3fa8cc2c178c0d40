"""What a live stream means, as plain code that every engine calls."""
