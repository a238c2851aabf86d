"""Zero-shot heads: by plain prompts, and with a correction."""
