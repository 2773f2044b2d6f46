"""Turning published checkpoints into runs."""
