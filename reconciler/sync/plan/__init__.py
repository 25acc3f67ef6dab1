"""Pure: what one cluster needs, and in which order."""
