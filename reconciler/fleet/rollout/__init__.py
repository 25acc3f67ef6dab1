"""Pure: which cluster gets which revision, and when."""
