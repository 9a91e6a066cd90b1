"""Tables and pages, made from the documents of `score` and `compare`."""
