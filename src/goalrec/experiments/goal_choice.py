"""Changing how a trained `mogcsl-c` chooses goals, without training it again."""

from dataclasses import replace

from goalrec.errors import GoalrecError, parse_options
from goalrec.inference.recommender import Recommender
from goalrec.models.multitask.mogcsl_c import Achievable, MogcslC, MogcslCConfig, Utility
from goalrec.training.export import export, restore_network


def with_goal_choice(
    model: Recommender, utility: Utility | None = None, achievable: Achievable | None = None
) -> Recommender:
    """The model with U of Algorithm 2 in place of the Pareto rule, or with the other estimate of achievable goals.

    `utility` must be made of torch operations. It is traced into the ONNX graph, so the saved model uses it too.
    The new model has no validation report, as the old one no longer describes it.
    """
    network = restore_network(model.bundle) if model.bundle.weights else None
    if not isinstance(network, MogcslC):
        raise GoalrecError(f"Only mogcsl-c chooses goals by a utility, and this model is {model.name}.")
    changes = {"own_utility": utility is not None, "achievable": achievable or network.config.achievable}
    network.config = parse_options(MogcslCConfig, model.manifest.config | changes)
    network.utility = utility
    graph, _, scorer = export(network)
    manifest = model.manifest.model_copy(update={"config": network.config.model_dump(mode="json"), "validation": None})
    return Recommender(replace(model.bundle, manifest=manifest, graph=graph), scorer)
