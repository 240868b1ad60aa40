"""Plan, launch and collect the runs of a study."""
