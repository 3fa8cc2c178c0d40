"""A Pub/Sub stream on one machine. Only `client` needs Google's libraries."""
