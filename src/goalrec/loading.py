"""Opening a model file."""

import os

from goalrec.errors import GoalrecError
from goalrec.inference.index import exported_scorer
from goalrec.inference.model_file import Bundle
from goalrec.inference.recommender import Recommender
from goalrec.inference.rules import RULES


def load(path: str | os.PathLike[str], threads: int | None = None) -> Recommender:
    """Open a saved model. Only one that cannot be exported to ONNX, such as a beam search, imports torch."""
    return from_bundle(Bundle.read(path), threads)


def from_bundle(bundle: Bundle, threads: int | None = None) -> Recommender:
    if bundle.graph is not None:
        return Recommender(bundle, exported_scorer(bundle.graph, bundle.index, len(bundle.vocabulary), threads))
    if bundle.manifest.model in RULES:
        return Recommender(bundle, RULES[bundle.manifest.model](bundle.counts))
    try:
        from goalrec.training.export import TorchScorer, restore_network
    except ModuleNotFoundError as missing:
        reason = f"The model {bundle.manifest.model!r} cannot be exported to ONNX, so it needs {missing.name}"
        raise GoalrecError(f"{reason}. Use the full install of goalrec.") from None
    return Recommender(bundle, TorchScorer(restore_network(bundle)))
