"""What a family of models supplies, and what it is given. Nothing here loads torch."""
