"""From a file or a run folder, and from its cells, to the texts and values that metrics read."""
