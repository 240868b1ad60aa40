"""The live dashboard. Only `app` and `server` need the `dashboard` extra."""
