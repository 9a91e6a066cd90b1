"""ProofWiki's markup: mentions of pages, templates and sentences."""
