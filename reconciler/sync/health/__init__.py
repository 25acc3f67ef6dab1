"""Whether live objects are healthy."""
