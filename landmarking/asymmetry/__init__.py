"""The asymmetry of one face, from the mask fitted to its scan. Nothing here loads a network."""
