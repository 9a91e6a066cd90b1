"""Writing tokens: searches, and the decoders that they step."""
