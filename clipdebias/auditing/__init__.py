"""The audit: is there a shortcut, and which classifier avoids it?"""
