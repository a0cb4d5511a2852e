"""Taking a trained network further: growing it for new items, training on, and packing it into a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from goalrec.data.batches import TrainingSet
from goalrec.inference.model_file import Bundle
from goalrec.inference.recommender import Recommender
from goalrec.models.base import Network
from goalrec.nn.stage import Stage
from goalrec.training.checkpoints import serialise
from goalrec.training.export import TorchScorer, export
from goalrec.training.trainer import Trainer

RATES = ("learning_rate", "table_rate", "matrix_rate")


class Pace(NamedTuple):
    """How a stage goes on."""

    steps: int
    rate: float = 1.0
    """A factor on its learning rates."""
    averages: bool = False
    """Whether it keeps those rates and ends on its average weights. Otherwise they fall to zero."""


def grow(network: Network[Any], data: TrainingSet) -> Network[Any]:
    """A network for `data`'s larger schema, with the old state in the leading part of each tensor."""
    kind = type(network)
    grown = kind(network.config.model_copy(update=kind.measure(data)), data.schema)
    state = grown.state_dict()
    for name, old in network.state_dict().items():
        _leading(state[name], old).copy_(_leading(old, state[name]))
    return grown


def _draw_back(grown: Network[Any], network: Network[Any], share: float) -> None:
    """Move the weights that `grown` took from `network` that share of the way back. New items' rows stay."""
    for name, old in network.named_parameters():
        new = grown.get_parameter(name).data
        _leading(new, old).lerp_(_leading(old.data, new).to(new.device), share)


def _leading(tensor: Tensor, other: Tensor) -> Tensor:
    """The part of `tensor` that `other` has too."""
    return tensor[tuple(map(slice, other.shape))]


def train_on(
    trainer: Trainer,
    network: Network[Any],
    data: TrainingSet,
    label: str,
    pace_of: Callable[[Stage], Pace],
    until: float,
    kept: float,
) -> Network[Any]:
    """A grown copy of `network`, whose continuing stages end once the share `until` of the time budget is spent.

    The old weights have the share `kept` in the end.
    """
    torch.manual_seed(trainer.settings.seed)
    grown = grow(network, data).to(trainer.device)
    stages = [stage for stage in grown.stages(data) if stage.continues]
    paces = [pace_of(stage) for stage in stages]
    for place, (stage, pace) in enumerate(zip(stages, paces, strict=True)):
        seconds = trainer.seconds_for([later.steps for later in paces[place:]], until)
        rates = {name: pace.rate * rate for name, rate in stage.schedule if name in RATES and rate}
        schedule = stage.schedule.model_copy(update=rates)
        paced = replace(stage, name=f"{stage.name}, {label}", schedule=schedule, averages=pace.averages)
        trainer.run(grown, paced, steps=pace.steps, seconds=seconds)
        if trainer.interrupted:
            break
    if kept:
        _draw_back(grown, network, kept)
    return grown.eval()


def finish(bundle: Bundle, network: Network[Any], trainer: Trainer) -> Recommender:
    """The model as it will be saved, so that it answers alike before saving and after loading."""
    network = network.cpu().eval()
    records = [record.model_dump(exclude={"epoch", "steps_in_epoch"}) for record in trainer.records]
    facts = {"config": network.config.model_dump(mode="json"), "interrupted": trainer.interrupted}
    manifest = bundle.manifest.model_copy(update=facts | {"training": bundle.manifest.training + records})
    graph, index, scorer = export(network) if network.exportable else (None, None, TorchScorer(network))
    weights = serialise(network.state_dict())
    return Recommender(replace(bundle, manifest=manifest, weights=weights, graph=graph, index=index), scorer)
