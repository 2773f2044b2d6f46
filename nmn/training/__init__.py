"""One training loop for every model, and the objectives that it runs."""
