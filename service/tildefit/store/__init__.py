"""Datasets: their descriptions in a database, and their cells in files."""
