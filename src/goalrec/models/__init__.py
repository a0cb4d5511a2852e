"""The registry of models. A model file names a model here; it never holds a path to code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goalrec.errors import GoalrecError, unknown_name
from goalrec.inference.rules import RULES
from goalrec.models import decision, multitask, offline

if TYPE_CHECKING:
    from goalrec.models.base import Network

MODELS: dict[str, str | type[Network[Any]]] = {
    "goalrec": "goalrec.models.default.network:Goalrec",
    "goalrec-large": "goalrec.models.default.large:LargeGoalrec",
    "cooccurrence": "goalrec.models.cooccurrence:Cooccurrence",
    "multitron": "goalrec.models.multitron:Multitron",
    **multitask.MODELS,
    **decision.MODELS,
    **offline.MODELS,
}
"""Each network's class, or where to import it from when it is first wanted."""


def model_names() -> list[str]:
    return [*MODELS, *RULES]


def register(name: str, network: type[Network[Any]]) -> None:
    """Make a network of your own known to `fit`, `compare` and the rest."""
    if name in model_names():
        raise GoalrecError(f"There is already a model named {name!r}. Choose another name.")
    MODELS[name] = network


def network_type(name: str) -> type[Network[Any]]:
    if name not in MODELS:
        raise unknown_name("model", name, model_names())
    entry = MODELS[name]
    if not isinstance(entry, str):
        return entry
    module, attribute = entry.split(":")
    return getattr(import_module(module), attribute)
