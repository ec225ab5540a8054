"""Tildefit: statistical models over HTTP, with R's formulas and R's answers."""
