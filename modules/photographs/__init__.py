"""Module sets for open questions about photographs."""
