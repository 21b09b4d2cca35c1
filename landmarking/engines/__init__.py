"""Ways of finding landmarks."""
