"""Training and scoring several arms on equal terms, and setting them side by side."""
