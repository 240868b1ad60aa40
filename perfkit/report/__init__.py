"""A study as one document, which the terminal, JSON, HTML, Dash and notebooks only render."""
