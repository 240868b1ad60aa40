"""Scaling models: an exact law where the times follow one, and their latest trend elsewhere."""
