"""What counts as a cluster."""
