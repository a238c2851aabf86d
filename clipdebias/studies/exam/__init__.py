"""The audit's exam: real photos with known shortcuts, and with none."""
