"""Make sense of what users bring, before anything is written: which file or row is whose, and what is wrong with it."""
