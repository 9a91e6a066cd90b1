"""What every package builds on: errors, settings, storage, hashes and Arrow shards."""
