"""Forward passes over the weights that open_clip publishes."""
