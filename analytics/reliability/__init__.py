"""How well annotators agree with themselves and with each other."""
