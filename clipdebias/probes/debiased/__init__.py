"""Heads that remove a shortcut in closed form."""
