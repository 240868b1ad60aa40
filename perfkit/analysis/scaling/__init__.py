"""How does it scale? Points, their speedup, and whether two studies differ."""
