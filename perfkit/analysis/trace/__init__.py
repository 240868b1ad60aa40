"""Who waited for whom, and what each rank was doing meanwhile."""
