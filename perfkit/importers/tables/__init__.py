"""Finds a table in rows of cells, and turns any table into runs."""
