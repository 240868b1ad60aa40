"""From a reader's table of text to runs: what its columns and rows mean."""
