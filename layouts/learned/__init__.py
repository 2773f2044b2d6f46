"""Strategies that learn: decoders masked by the grammar, trained on a teacher's layouts or by reward."""
