"""The study format, and one reader per foreign format."""
