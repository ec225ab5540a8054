"""Text becomes a syntax tree, and a tree becomes terms. Nothing here knows any data."""
