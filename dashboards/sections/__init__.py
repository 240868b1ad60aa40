"""The account of a study, a section at a time. A section with nothing to show is empty."""
