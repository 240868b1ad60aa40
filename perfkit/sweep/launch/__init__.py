"""Carries runs out: here, or as Slurm jobs."""
