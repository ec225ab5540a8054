"""Holds the service's replies against R's. README.md says how to add cases."""
