"""The corpora that are built from the Mizar library and ProofWiki."""
