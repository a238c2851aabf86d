"""Embeddings on disk: what `clipdebias embed` reads and writes."""
