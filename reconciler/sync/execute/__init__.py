"""One pass over one cluster, in order."""
