"""From users' files and hub datasets to records."""
