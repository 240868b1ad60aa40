"""Why does it stop scaling? The losses of each series' largest point."""
