"""Copies data from shared storage to many nodes' own, reading it once."""
