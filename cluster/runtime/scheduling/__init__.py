"""Many jobs side by side: the trials of a search, or the runs of a study."""
