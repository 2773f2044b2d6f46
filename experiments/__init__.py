"""Built-in recipes, and the benchmarks."""
