"""How faces differ from their mirror images."""
