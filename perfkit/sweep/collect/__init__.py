"""From the raw files that ranks leave to a run of the study."""
