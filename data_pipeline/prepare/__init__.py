"""From records to splits without leakage, and from those to shards of examples."""
