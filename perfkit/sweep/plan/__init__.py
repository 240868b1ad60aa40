"""From what the user asked for to the runs that a study lacks."""
