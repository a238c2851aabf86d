"""Everything that reads a user's input, and stored embeddings."""
