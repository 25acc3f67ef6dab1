"""What a pass is given, and what is remembered from one pass to the next."""
