"""Finding the image that a dataset names, wherever below its folder that image lies."""

import os
import stat
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath

from ..checksums import FileStatus
from ..errors import UsageError
from .images import walk_images


class ImageFolder:
    """Names match whatever their case, slashes and form of accents, and may lack leading folders and the suffix."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefixes = (str(root), str(root / "images"))

    def find(self, name: str) -> Path | None:
        """The one image of that name. Of a full path from another machine, as much of the end as exists here counts."""
        file = self.stat_image(name)
        return Path(file[0]) if file else None

    def stat_image(self, name: str) -> FileStatus | None:
        """Return the path that `find` returns, as a string, with its status. Strings are several times faster."""
        for prefix in self._prefixes:
            if file := _stat_regular_file(os.path.join(prefix, name)):  # noqa: PTH118
                return file
        path = self._search(name)
        return _stat_regular_file(str(path)) if path else None

    def _search(self, name: str) -> Path | None:
        candidates = self._by_name.get(_folded(name), [])
        if len(candidates) == 1 or not self._by_name:  # skips parsing `name` as a path
            return next(iter(candidates), None)
        given = PureWindowsPath(_folded(name))
        parts = given.parts[bool(given.anchor) :]
        found = self._by_name.get(given.name, [])
        for depth in range(2, len(parts) + 1):
            closer = [path for path in found if _folded(path.parents[: depth - 1][-1].name) == parts[-depth]]
            lie_loose = all(path.parent in (self.root, self.root / "images") for path in found)
            if given.anchor and not closer and (depth > 2 or lie_loose):
                break
            found = closer
        if len(found) > 1:
            found = sorted(found)
            raise UsageError(f"the image '{name}' could be {found[0]} or {found[1]}; give its folder, or remove one")
        return next(iter(found), None)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in walk_images(self.root, below=True) if self.root.is_dir() else ():
            found[_folded(path.name)].append(path)
            found[_folded(path.stem)].append(path)
        return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _stat_regular_file(path: str) -> FileStatus | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:  # missing, or not a valid file name
        return None
    return (path, status) if stat.S_ISREG(status.st_mode) else None
