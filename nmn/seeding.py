"""Random streams keyed by name, so that adding one part to a model changes no other part's initial weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .cache import key_of


def derive_seed(*keys: object) -> int:
    """A seed that depends on `keys` alone."""
    return int.from_bytes(bytes.fromhex(key_of(*keys))[:7], "little")


@contextmanager
def seeded(*keys: object) -> Iterator[None]:
    """Draw from the CPU stream named by `keys`, and leave the surrounding stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(*keys))
        yield


def seed_step(device: torch.device, seed: int) -> None:
    """Seed the generators of the host and of `device` for one training step."""
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(seed)


def step_seed(device: torch.device) -> int:
    """The seed that training gave this step, for an objective that draws on the host."""
    return (torch.cuda if device.type == "cuda" else torch).initial_seed()
