"""`addonset plan` for one cluster: the controller's own pass, with a writer that only dry-runs."""
