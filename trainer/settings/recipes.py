"""Recipes: named settings in `configs/recipes/`, whose values may be formulas of the robot."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from simpleeval import EvalWithCompoundTypes

from ...core.errors import InputError, unknown
from ...core.nested import Settings, as_settings, flatten, nest
from ...core.schema import add_resolver
from ...core.yaml_reader import read_yaml
from .reading import shipped
from .stated import Layer, Stated

_FACTS: ContextVar[Mapping[str, float] | None] = ContextVar("facts", default=None)


@cache
def shipped_recipes() -> dict[str, Settings]:
    return {name: recipe for file in shipped("recipes").values() for name, recipe in read_yaml(file, "recipes").items()}


def read_recipe(recipe: str | Mapping[str, Any], instead: str | None = None) -> Stated:
    """The layers of a shipped recipe, or of a task's own settings on top of the recipe that they extend.

    `instead` is a name that the user has stated. The key `recipe` records the name that was taken.
    """
    own = {"extends": recipe} if isinstance(recipe, str) else as_settings(recipe)
    name, recipes, order = instead or own.get("extends", "basic"), shipped_recipes(), []
    if not isinstance(name, str) or name not in recipes:
        raise unknown("recipe", name, recipes)

    def visit(name: str) -> None:
        bases = recipes[name].get("extends", [])
        for base in [bases] if isinstance(bases, str) else bases:
            visit(base)
        order.append(name)

    visit(name)
    layers = [*(recipes[name] for name in dict.fromkeys(order)), own | {"recipe": name}]
    return Stated(tuple(Layer(nest(p for p in flatten(layer) if p[0] != "extends"), own=False) for layer in layers))


@contextmanager
def formulas_of(facts: Mapping[str, float]) -> Iterator[None]:
    """Inside, `${formula:'2 * height'}` may use these names."""
    token = _FACTS.set(facts)
    try:
        yield
    finally:
        _FACTS.reset(token)


def _formula(text: Any) -> Any:
    """The value of an expression in Python's syntax, to three decimals. simpleeval runs no code from it."""
    if (facts := _FACTS.get()) is None:
        raise InputError("a formula needs the robot, so it cannot decide this key")
    functions = {function.__name__: function for function in (min, max, round, abs)}
    value = EvalWithCompoundTypes(names=dict(facts), functions=functions).eval(str(text))

    def rounded(number: Any) -> Any:
        if not isinstance(number, float):
            return number
        return int(number) if number.is_integer() else round(number, 3)

    return [*map(rounded, value)] if isinstance(value, list) else rounded(value)


add_resolver("formula", _formula)
