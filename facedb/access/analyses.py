"""Who may see or run which analyses."""
