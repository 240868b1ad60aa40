"""One reader for each foreign format, and what the rows that it hands over mean."""
