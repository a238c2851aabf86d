"""Official dataset layouts and planted biases."""
