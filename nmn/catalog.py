"""What is registered."""

from collections.abc import Sequence

from .errors import UsageError, unknown_name
from .files import PathLike
from .plugins import load_plugins
from .recipe_file import RecipeFile, builtin_recipes
from .registry import MODELS, MODULES, OBJECTIVES, STRATEGIES, TASKS, summary

_REGISTRIES = {"layouts": STRATEGIES, "tasks": TASKS, "models": MODELS, "objectives": OBJECTIVES}
KINDS = ("modules", *_REGISTRIES, "recipes")


def registered(kind: str, plugins: Sequence[PathLike] = ()) -> list[dict[str, str]]:
    """A row with a name and a summary for each of the modules, layouts, tasks, models, objectives or recipes."""
    if kind not in KINDS:
        raise UsageError(unknown_name("kind", kind, KINDS))
    load_plugins(plugins)
    if kind == "modules":
        scoped = [(*name.rpartition(".")[::2], cls) for name, cls in MODULES.all().items()]
        return [
            {"set": scope, "name": name, "signature": str(cls.signature(name)), "summary": summary(cls)}
            for scope, name, cls in sorted(scoped, key=lambda entry: entry[0] == "")
        ]
    if kind == "recipes":
        files = {name: RecipeFile.load(name) for name in builtin_recipes()}
        return [
            {"name": name, "arms": ", ".join(file.arms), "summary": file.base.get("description", "")}
            for name, file in files.items()
        ]
    return [{"name": name, "summary": summary(entry)} for name, entry in _REGISTRIES[kind].all().items()]
