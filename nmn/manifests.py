"""Telling the manifest of a run or a comparison from another program's file of the same name."""

import json
from pathlib import Path
from typing import Any

from .errors import UsageError
from .files import check_format, read_bytes


def read_manifest_json(path: Path, known_format: int, required_key: str) -> dict[str, Any]:
    """Return the JSON object at `path`, which must have a supported "format" and `required_key`."""
    try:
        manifest = json.loads(read_bytes(path))
    except ValueError, RecursionError:
        manifest = None
    if isinstance(manifest, dict) and isinstance(manifest.get("format"), int):
        check_format(path.parent, manifest["format"], known_format)
        if required_key in manifest:
            return manifest
    raise UsageError(f"{path} was not written by nmn, or is damaged; choose another directory")
