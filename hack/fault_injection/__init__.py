"""Faults at random against real API servers and two replicas. See docs/concepts/reliability.md."""
