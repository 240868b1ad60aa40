"""One reader per foreign format. See docs/importing.md."""
