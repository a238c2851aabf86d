"""Classifier heads on frozen embeddings. All are scikit-learn estimators."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so that nobody waits for a library
# that they do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
