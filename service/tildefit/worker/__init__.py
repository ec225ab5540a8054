"""The operations, and the processes that run them."""
