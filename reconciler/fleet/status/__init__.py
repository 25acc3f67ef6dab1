"""Pure: what is reported in a set's status and in a binding."""
