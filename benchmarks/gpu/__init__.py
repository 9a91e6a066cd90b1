"""Running on a GPU machine with no network: the upload, its installation there, and a rehearsal here."""
