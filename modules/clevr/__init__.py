"""Module sets for CLEVR, and translations of its programs."""
