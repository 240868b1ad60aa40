"""Many instances at once: their rate, MLPerf HPC scores, and places on a torus."""
