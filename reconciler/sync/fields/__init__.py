"""Pure: server-side apply's field sets, and differences between objects."""
