"""Statistics and geometry of landmarks: arrays in, frozen results out."""
