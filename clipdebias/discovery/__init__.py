"""From rows and labels to named shortcuts. It reads no file and writes no page."""
