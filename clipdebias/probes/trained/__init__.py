"""Heads that share one training loop, in torch."""
