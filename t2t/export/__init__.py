"""SavedModel exports and their in-graph tokenizers."""
