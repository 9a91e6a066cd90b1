"""Where work runs, on Ray or in this process, and how its progress is shown and tracked."""
