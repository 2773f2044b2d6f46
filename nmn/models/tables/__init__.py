"""Neural executors of questions about tables."""
