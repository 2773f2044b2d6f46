"""This process's place among those that torchrun started."""

import os


def count() -> int:
    """How many processes there are."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def rank() -> int:
    """This one's number, from 0."""
    return int(os.environ["RANK"]) if count() > 1 else 0
