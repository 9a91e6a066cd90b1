"""From files of predictions to the documents of `score` and `compare`."""
