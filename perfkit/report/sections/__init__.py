"""The account of a study, a section at a time. A section with nothing to show is empty.

Each has a function from a study and a view to blocks, and may have one to keys of the JSON.
"""
