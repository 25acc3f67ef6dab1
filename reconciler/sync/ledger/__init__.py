"""The record, in each cluster, of what a set has put there."""
