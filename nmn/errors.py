"""The errors that users meet."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A mistake in what was asked for. The message names the place and the fix; commands exit with status 2."""


class LayoutError(UsageError):
    """A layout that can't be read or is ill typed."""


class ModuleError(Exception):
    """A bug in a module. The message names the layout and the node, and the cause is chained."""


class ConstructorError(ModuleError):
    """A bug in a module's constructor."""

    def __init__(self, module: str, cause: Exception) -> None:
        self.module, self.problem = module, f"its constructor raised {type(cause).__name__}: {cause}"
        super().__init__(f"module '{module}': {self.problem}")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest name and the valid choices."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    hint = f" (did you mean '{nearest[0]}'?)" if nearest else ""
    listed = f"choose from {', '.join(choices)}" if choices else "there are none"
    return f"unknown {kind} '{shorten(name)}'{hint}; {listed}"


def shorten(text: str, limit: int = 200) -> str:
    """Cut a user's text to one line that fits in a message."""
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return "".join(x if x.isprintable() or x == "\t" else repr(x)[1:-1] for x in text)


def describe_error(error: Exception) -> str:
    """The type of `error` and the first line of its message."""
    return f"{type(error).__name__}: {shorten(str(error).partition('\n')[0], 200)}"
