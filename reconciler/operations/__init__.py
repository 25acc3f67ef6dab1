"""What commands do, with the caller's own rights. The controller runs none of this."""
