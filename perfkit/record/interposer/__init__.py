"""The preloaded library that times MPI calls: its table, its C parts and its build."""
