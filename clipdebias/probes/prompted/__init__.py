"""Zero-shot heads that correct their prompts."""
