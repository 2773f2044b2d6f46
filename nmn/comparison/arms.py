"""Which arms a comparison has, and how they differ."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..execution.library import grammar_of
from ..models.strategy import FixedStrategy, make_strategy
from ..recipe import Recipe
from ..recipe_file import RecipeFile
from ..run import make_model

CEILING: str = "gold"
FLOOR: str = "question-only"
_SHARED = ("task", "data", "train_split", "split")


def choose_arms(file: RecipeFile, wanted: Sequence[str] | None) -> dict[str, Recipe]:
    """The recipe of each arm by its folder's name, with the ceiling first and the floor last."""
    for key in file.overrides:
        if key.partition(".")[0] in ("layouts", "model"):
            raise UsageError(
                f"--set {key} would change every arm alike; use --set arms.NAME.{key}=..."
                " and, if the recipe has no such arm, --set arms.NAME.layouts.name=... too"
            )
    if isinstance(wanted, str):
        raise UsageError(f"arms is a list, as in arms={wanted.split(',')}")
    if wanted is not None and not wanted:
        raise UsageError(f"--arms names no arm; choose from {', '.join(file.arms)}")
    arms: dict[str, Recipe] = {}
    for name in dict.fromkeys([CEILING, *(wanted or file.arms), FLOOR]):
        recipe = _recipe_of(file, name)
        strategy, _, path = name.partition(":")
        folder = re.sub(r"[^\w.+-]", "", f"{strategy}-{Path(path).stem}") if path else name
        if folder.lower() in map(str.lower, arms):
            raise UsageError(f"two arms would share the folder '{folder}'; rename one")
        arms[folder] = recipe
    if wanted is None and not file.arms and (own := file.arm()).settings() != arms[CEILING].settings():
        name = own.layouts.name if own.model.name == "network" else own.model.name
        arms = {CEILING: arms[CEILING], name: own, FLOOR: arms[FLOOR]}
    for name, recipe in arms.items():
        for key in _SHARED:
            if getattr(recipe, key) != getattr(arms[FLOOR], key):
                raise UsageError(f"{file.place}: arm {name} sets its own {key}, but arms must share it; move it out")
    return arms


def _recipe_of(file: RecipeFile, name: str) -> Recipe:
    if name == FLOOR and name not in file.arms:
        return file.changed({"model": FLOOR, "phases": [{}], "start_from": None}, name)
    recipe = file.arm(name)
    if name in file.arms or recipe.model.name != "network" or not grammar_of(recipe.modules).reads_text.any():
        return recipe
    # Modules that read text vectors get them from the recipe's decoder, as it follows a fixed strategy's layouts.
    if not isinstance(make_strategy(recipe.layouts, grammar_of(recipe.modules)), FixedStrategy):
        return recipe
    decoder = file.arm().layouts.options | {"name": "generator", "teacher": name, "follow": True}
    return file.changed(file.swapping(decoder), name)


def differences(arms: Mapping[str, Recipe]) -> dict[str, dict[str, Any]]:
    """For each arm, its values of the settings on which the arms don't all agree."""
    settings = {name: _effective_settings(recipe) for name, recipe in arms.items()}

    def is_shared(key: str, value: Any) -> bool:
        section = key.partition(".")[0]
        peers = [own for own in settings.values() if any(other.partition(".")[0] == section for other in own)]
        return all(own.get(key) == value for own in peers) and (len(peers) > 1 or section == "modules")

    usual = {"model.name": "network", "layouts.placeholders": False}
    return {
        name: {key: value for key, value in own.items() if not is_shared(key, value) and usual.get(key) != value}
        for name, own in settings.items()
    }


def _effective_settings(recipe: Recipe) -> dict[str, Any]:
    """Settings with each phase's objective named, and without those that this model or phase has no use for."""
    objective = make_model(recipe).objective
    idle = {"network": (), "soft-layouts": ("layouts.",)}.get(recipe.model.name, ("modules.", "layouts."))
    settings = {key: value for key, value in recipe.settings().items() if not key.startswith(idle)}
    for number, phase in enumerate(recipe.phases):
        settings.setdefault(f"phases.{number}.objective.name", objective)
        for key in phase.model_dump().keys() - phase.model_dump(exclude_defaults=True).keys():
            del settings[f"phases.{number}.{key}"]
    return settings
