"""Generating with vLLM: its keys, the server that proofmill starts, and the client."""
