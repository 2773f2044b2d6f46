"""Tasks: the examples of a dataset, and how answers to them are scored. Nothing here needs torch."""
