"""A Pub/Sub stream on one machine. Only `client` and `emulator` need Google's libraries."""
