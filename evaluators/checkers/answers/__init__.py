"""Whether two final answers are the same, by math-verify, in a process of its own."""
