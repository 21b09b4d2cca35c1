"""How far a source of landmarks lies from a reference."""
