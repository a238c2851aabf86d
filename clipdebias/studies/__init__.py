"""The demo and the published experiments."""
