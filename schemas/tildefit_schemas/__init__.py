"""The wire contract of Tildefit: every request and reply, as Pydantic models."""
