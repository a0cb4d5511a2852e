"""The default model's stages: the network and its reward head on training sessions, then the blend on held-out ones."""

import math
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from goalrec.data.batches import Batch, Batches, TrainingSet
from goalrec.data.goals import goal_known, goals
from goalrec.inference.scoring import MASKED
from goalrec.models.default.copying import Choice
from goalrec.models.default.encoder import Encoded
from goalrec.nn.softmax import Rivals, RivalSampler, Spent, contrast_loss
from goalrec.nn.spectral import spectral_vectors
from goalrec.nn.stage import Schedule, Stage, to_tensors
from goalrec.nn.tables import look_up

if TYPE_CHECKING:
    from goalrec.models.default.network import Goalrec

GOAL_SHARE = 0.1
"""Of rows in training. The rest are given no goal, as most requests are not."""
REWARD_WEIGHT, TYPE_WEIGHT = 0.2, 0.3
"""Of those losses, against 1 for the next item."""
NEIGHBOUR_SPAN = 5
LOOK_BACK = 1024
REWARD_STEPS, REWARD_BATCHES = 800, 16
BLEND_STEPS, BLEND_BATCH, BLEND_RATE = 60, 2048, 0.1
UNHURRIED_BLEND = 120.0
"""Core-seconds for a whole fit, below which the blend is cut short."""


def declare_stages(network: Goalrec, data: TrainingSet) -> list[Stage]:
    config, log = network.config, data.log
    network.items.observe(data)
    first_visits = log.previous_same < 0
    first_visits &= True if data.fresh is None else data.fresh
    network.neighbours.count(log, NEIGHBOUR_SPAN, first_visits, data.head_start)
    if data.head_start is not None:
        _place_among_neighbours(network, torch.from_numpy(np.flatnonzero(data.head_start > 1)).to(network.device))
    if data.fresh is None:
        if config.spectral_start and not config.sparse:
            start = config.spectral_start * spectral_vectors(log, data.counts, config.width, first_visits)
            network.items.own.weight.data[:, : start.shape[1]] += start.to(network.device)
        events = np.bincount(log.events, log.influence, len(log.event_names)) + 10
        network.blend.event_shares.copy_(torch.from_numpy(events / events.sum()))
    sampler = RivalSampler(network.items.counts, config.negatives)
    blend = list(network.blend.parameters())
    others = [parameter for name, parameter in network.named_parameters() if not name.startswith("blend.")]
    batches = _batches(network, data, config.batch_size)
    # A landing page says nothing of how it would suit a visitor who has a history, so it must earn no trust.
    tallied = first_visits & batches.labels["closed"] & (log.steps > 0)
    network.rewards.tally(log.items[tallied], batches.labels["earned"][tallied], log.influence[tallied])
    loss = partial(network_loss, network, sampler)
    stages = [Stage("network", others, batches, loss, config, averages=True)]
    if data.held_out is not None:
        held_out = _batches(network, data.held_out, BLEND_BATCH)
        if len(log.objectives) > 1:
            stages.append(_reward_stage(network, batches, held_out))
        # A few long steps would leave the blend worse than it starts.
        rate = BLEND_RATE * min(1.0, (data.core_seconds or np.inf) / UNHURRIED_BLEND)
        schedule = Schedule(learning_rate=rate, epochs=BLEND_STEPS / len(held_out))
        loss = partial(blend_loss, network, sampler, BLEND_BATCH * len(held_out))
        stages.append(Stage("blend", blend, held_out, loss, schedule, stops_early=False, continues=False))
    return stages


@torch.no_grad()
def _place_among_neighbours(network: Goalrec, newcomers: Tensor) -> None:
    """An update takes too few steps to bring a new item's vector far, so it starts at the mean of those near it."""
    vectors, together = network.items.own.weight, network.neighbours.together[newcomers]
    shares = together / together.sum(1, keepdim=True).clamp(min=1e-6)
    vectors[newcomers] += F.embedding_bag(
        network.neighbours.codes[newcomers], vectors, mode="sum", per_sample_weights=shares
    )


def _reward_stage(network: Goalrec, batches: Batches, held_out: Batches) -> Stage:
    """Ranking can stop improving before the rarer rewards are learned, so their head goes on alone while it gains."""
    sample = [to_tensors(batch, network.device) for batch in islice(held_out(np.random.default_rng(0)), REWARD_BATCHES)]

    @torch.no_grad()
    def score() -> float:
        return -float(sum(reward_loss(network, batch) for batch in sample))

    limit = min(REWARD_STEPS / len(batches), network.config.epochs)
    schedule = network.config.model_copy(update={"epochs": limit, "patience": 3, "min_gain": 0.0005})
    parameters, loss = network.rewards.parameters(), partial(reward_loss, network)
    return Stage("rewards", parameters, batches, loss, schedule, score=score, continues=False)


def _batches(network: Goalrec, data: TrainingSet, size: int) -> Batches:
    log, config = data.log, network.config
    labels = {"goal": goals(log, config.discount), "closed": goal_known(log), "earned": network.rewards.labels(log)}
    return Batches(
        data, config.context, size, labels | {"event": log.events}, look_back=0 if config.copying else LOOK_BACK
    )


class Predicted(NamedTuple):
    """The network's view of a batch's targets; [rows, columns, ...] each."""

    weights: Tensor
    """Of each target in the loss. A new item that the model does not know has none."""
    repeat: Tensor
    aimed: Tensor
    encoded: Encoded
    choice: Choice | None
    slot: Tensor
    base: Tensor
    revisit: Tensor
    """Those terms of the log rewards."""
    type_logits: Tensor


def predict(network: Goalrec, batch: Batch[Tensor], encoded: Encoded, goal_share: float = 0.0) -> Predicted:
    """That share of the rows, on average, is given its goals."""
    window, columns = batch.window, batch.targets.shape[1]
    aimed = states = encoded.states
    if guided := math.ceil(goal_share * len(states)):  # Rows come in random order, so the first ones will do.
        first, rest = states.split([guided, len(states) - guided])
        goal, closed = batch.labels["goal"][:guided], batch.labels["closed"][:guided, :, None]
        chosen = torch.rand(guided, 1, 1, device=states.device) < goal_share * len(states) / guided
        aimed = torch.cat([network.aimed(first, goal, closed & chosen), rest])
    known = network.items.known(batch.targets)[0]
    matches = (batch.targets[:, :, None] == window.items[:, None]) & encoded.latest
    places = torch.arange(1, columns + 1, device=states.device, dtype=torch.int16)
    column = (matches * places).amax(2).long() - 1
    repeat = column >= 0
    base = network.outcome(states).float()
    choice, revisit = None, torch.zeros_like(base)
    if network.copying is not None:
        keys = network.copying.key(encoded.memory)
        choice = network.copying(aimed, keys, encoded)
        first = columns * torch.arange(len(column), device=states.device)[:, None]
        chosen_keys = look_up(keys.flatten(0, 1), first + column.clamp(min=0))
        revisit = network.copying.outcomes(states, chosen_keys, (places - 1 - column).clamp(min=0)) * repeat[..., None]
    outputs = network.rewards.outputs
    return Predicted(
        weights=batch.weights * (known | repeat) / len(batch.counted),
        repeat=repeat,
        aimed=aimed,
        encoded=encoded,
        choice=choice,
        slot=torch.where(repeat, column, columns),
        base=base[..., :outputs],
        revisit=revisit[..., :outputs],
        type_logits=(base + revisit)[..., outputs:],
    )


class NewTargets(NamedTuple):
    """[targets] The targets that are new to their window: the only ones that the catalogue has to explain."""

    cells: Tensor
    codes: Tensor
    queries: Tensor
    weights: Tensor
    hidden: Tensor
    """[targets, any] Their own rival columns and those of the window's items, which the catalogue never offers."""


def new_targets(network: Goalrec, batch: Batch[Tensor], predicted: Predicted, rivals: Rivals) -> NewTargets:
    weights = (predicted.weights * ~predicted.repeat).flatten()
    # Picking them out saves work on a CPU, but would make a GPU wait.
    cells = _weighty(weights) if weights.is_cpu else batch.counted
    codes = network.items.known(batch.targets.flatten()[cells])[1]
    seen = look_up(rivals.columns(batch.window.items), cells // batch.targets.shape[1])
    seen = torch.where(look_up(predicted.encoded.latest.flatten(0, 1), cells), seen, -1)
    hidden = torch.cat([rivals.columns(codes)[:, None], seen], 1)
    return NewTargets(cells, codes, look_up(predicted.aimed.flatten(0, 1), cells), weights[cells], hidden)


def _weighty(weights: Tensor) -> Tensor:
    """The cells that have a weight, and some more: oneDNN compiles a kernel for every new size of a product."""
    cells = weights.nonzero()[:, 0]
    return torch.cat([cells, (weights == 0).nonzero()[: -len(cells) % 64, 0]])


def _spent(batch: Batch[Tensor], new: NewTargets, rivals: Rivals) -> Spent | None:
    """Where items never repeat, those from before a window are no rivals either: a request will exclude them."""
    if "earlier" not in batch.labels:
        return None
    (windows, items), groups = batch.labels["earlier"], batch.labels["window"]
    columns = groups.new_zeros((len(batch.labels["reach"]), len(rivals.codes) + 1), dtype=torch.bool)
    columns[windows, rivals.columns(items)] = columns.new_ones(())  # A plain True would make a GPU wait for its copy.
    return Spent(groups.flatten()[new.cells], columns[:, :-1])


def network_loss(network: Goalrec, sampler: RivalSampler, batch: Batch[Tensor]) -> Tensor:
    items, rivals = network.items, sampler()
    known, codes = items.known(batch.window.items)
    read, vectors, rival_vectors = items.several(codes, batch.targets, rivals.codes)
    predicted = predict(network, batch, network.encoder(batch.window, read, known), GOAL_SHARE)
    losses = REWARD_WEIGHT * _reward_losses(network, batch, predicted, vectors)
    if predicted.choice is not None:
        losses = losses + _surprise(predicted.choice.log_chances(), predicted.slot)
        losses = losses + TYPE_WEIGHT * _surprise(predicted.type_logits.log_softmax(2), batch.labels["event"].long())
    new = new_targets(network, batch, predicted, rivals)
    own = (new.queries * look_up(vectors.flatten(0, 1), new.cells)).sum(1) + items.prior(new.codes)
    bias = items.prior(rivals.codes) + rivals.offsets
    catalogue = contrast_loss(
        new.queries, own, rival_vectors, bias, new.hidden, new.weights, _spent(batch, new, rivals)
    )
    return (losses * predicted.weights).sum() + catalogue


def reward_loss(network: Goalrec, batch: Batch[Tensor]) -> Tensor:
    network.eval()
    with torch.no_grad():
        predicted = predict(network, batch, network.encode(batch.window))
        vectors = network.items(network.items.known(batch.targets)[1])
    return (predicted.weights * _reward_losses(network, batch, predicted, vectors)).sum()


def _reward_losses(network: Goalrec, batch: Batch[Tensor], predicted: Predicted, vectors: Tensor) -> Tensor:
    tastes, traits = network.tastes(batch.window, predicted.encoded), network.traits(batch.targets, vectors)
    effects = torch.where(predicted.repeat[..., None], predicted.revisit, network.rewards.effects(tastes, traits))
    return batch.labels["closed"] * network.rewards.loss(predicted.base + effects, batch.labels["earned"])


def blend_loss(network: Goalrec, sampler: RivalSampler, n_targets: int, batch: Batch[Tensor]) -> Tensor:
    blend, items, closed = network.blend, network.items, batch.labels["closed"]
    network.eval()
    with torch.no_grad():
        predicted, rivals = predict(network, batch, network.encode(batch.window)), sampler()
        new = new_targets(network, batch, predicted, rivals)
        vectors, rival_vectors = items(new.codes).float(), items(rivals.codes).float()
        tastes = network.tastes(batch.window, predicted.encoded)
        traits = network.full_traits(items.known(batch.targets)[1])
    effects = (blend.slopes(tastes, network.rewards.mix.weight.detach()) * traits[:, :, None]).sum(3)
    effects = torch.where(predicted.repeat[..., None], blend.revisit_slope * predicted.revisit, effects)
    losses = closed * network.rewards.loss(blend.base(predicted.base) + effects, batch.labels["earned"])
    if predicted.choice is not None:
        losses = losses + _surprise(
            blend.choice(predicted.choice, predicted.encoded.latest).log_chances(), predicted.slot
        )
    with torch.autocast(closed.device.type, enabled=False):
        queries = blend.sharpness * new.queries.float()
        own = (queries * vectors).sum(1) + blend.popularity * items.prior(new.codes)
        logits = F.linear(queries, rival_vectors, blend.popularity * items.prior(rivals.codes) + rivals.offsets)
        if spent := _spent(batch, new, rivals):
            logits = logits + MASKED * spent.columns[spent.groups]
        logits = F.pad(logits, (0, 1)).scatter(1, new.hidden % (len(rivals.codes) + 1), MASKED)
        chances = torch.cat([own[:, None], logits], 1).softmax(1)[:, 0]
        codes, masses = blend.votes(batch.window, new.cells, items, network.neighbours)
        chances = (chances + (masses * (codes == new.codes[:, None])).sum(1)) / (1 + masses.sum(1))
    catalogue = -(chances.clamp(min=1e-12).log() * new.weights).sum()
    return (losses * predicted.weights).sum() + catalogue + blend.doubt() / n_targets


def _surprise(log_chances: Tensor, observed: Tensor) -> Tensor:
    return -log_chances.gather(2, observed[..., None])[..., 0]
