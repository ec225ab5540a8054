"""JSON and files become typed columns: numbers, or codes and levels."""
