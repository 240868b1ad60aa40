"""DataFrames in, DataFrames out. `Study` reads the files, and `report` writes the sentences."""
