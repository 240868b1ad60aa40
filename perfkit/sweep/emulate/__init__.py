"""Runs more ranks than there are cores, and turns their records into those of a real run."""
