"""Small pieces that every part shares."""
