"""Find the shortcut that a classifier on frozen CLIP embeddings has learnt, and remove it."""

import lazy_loader

__version__ = "0.1.0"

# The names are in __init__.pyi. Each is imported on first use, so that nobody waits for a library
# that they do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
