"""What may leave with a dataset, and the files that datasets and results leave in."""
