"""Module sets, one to a file or folder."""
