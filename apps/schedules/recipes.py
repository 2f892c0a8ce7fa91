"""Ready-made schedules that the editor can start from. An app declares its own in its `recipes.py`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from apps.accounts.models import Project
from apps.schedules.steps import EditorStep


@dataclass(frozen=True)
class Recipe:
    name: str  # in the editor's URL, as `?recipe=NAME`
    title: str  # the new schedule's name
    link_text: str  # shown while a project has no schedule
    help: str
    cron: str
    steps: Callable[[Project], list[EditorStep]]


_recipes: dict[str, Recipe] = {}


def register_recipe(recipe: Recipe) -> None:
    _recipes[recipe.name] = recipe


def all_recipes() -> Mapping[str, Recipe]:
    return MappingProxyType(_recipes)
