"""Tables, official dataset layouts and planted biases."""
