"""Module sets for GQA's programs."""
