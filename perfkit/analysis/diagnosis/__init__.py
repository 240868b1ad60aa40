"""Why does it stop scaling? The losses of a series, and a verdict."""
