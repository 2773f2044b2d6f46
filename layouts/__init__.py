"""Layout strategies, one to a file or folder."""
