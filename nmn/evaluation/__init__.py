"""Scoring models, and asking them single questions."""
