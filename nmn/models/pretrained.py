"""A transformers encoder, by its name or folder."""

from typing import Any

from ..errors import UsageError, shorten


def unloaded(name: str) -> tuple[Any, Any]:
    """Its tokenizer, and its network with random weights. No code is run from it."""
    try:
        from transformers import AutoConfig, AutoModel, AutoTokenizer
    except ImportError:
        raise UsageError(f"the encoder {name} needs: pip install 'neural-module-networks[transformers]'") from None
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True, trust_remote_code=False)
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"can't load the encoder {name}: {shorten(' '.join(str(error).split()))}") from None
    return tokenizer, AutoModel.from_config(config, trust_remote_code=False)


def load_published(network: Any, name: str) -> None:
    """Give it the published weights."""
    network.load_state_dict(type(network).from_pretrained(name).state_dict())
