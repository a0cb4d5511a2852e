"""Everything that a trained model consists of, and its file. docs/model-file.md describes the format."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict

from goalrec.data.goals import GoalStatistics
from goalrec.data.side import Catalogue
from goalrec.data.vocabulary import Schema, Vocabulary
from goalrec.errors import parse_options
from goalrec.inference.archive import checksums, read_archive, write_archive
from goalrec.inference.filters import Exclude
from goalrec.inference.index import IndexFiles
from goalrec.inference.runtime import GraphFiles
from goalrec.inference.scoring import ItemTables
from goalrec.inference.steering import Dial

FORMAT_VERSION = 4
_TABLES = ("counts", "earned", "last_seen", "retired", "sketch")
_SCANS = "scans/"
_GRAPHS = ("graph.onnx", "plain.onnx")
_TEXTS = ("item_ids", "titles", "attributes")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    config: dict[str, Any]
    """The model's settings, with every automatic choice resolved."""
    data: Schema
    context: int
    """How many of a history's latest events the network reads."""
    exclude: Exclude
    """What a request excludes unless it says otherwise."""
    dial: Dial
    reading: dict[str, Any]
    """The `read_log` options of the training log."""
    n_events: int
    trained_until: int | None
    """The newest training event, in microseconds since 1970."""
    training: list[dict[str, Any]] = []
    """A record of each stage: its learning curve, speed and reason for stopping."""
    interrupted: bool = False
    validation: dict[str, Any] | None = None
    """The `Report` on held-out events, made before the model learned from them."""
    calibration: dict[str, Any] = {}
    """For each objective, estimated against observed rewards on those events."""


@dataclass(frozen=True, eq=False)
class Bundle:
    manifest: Manifest
    vocabulary: Vocabulary
    counts: np.ndarray
    """[n_items] float32: training events on each item."""
    earned: np.ndarray
    """[n_items, objectives] float32: the rewards of those events."""
    last_seen: np.ndarray
    """[n_items] int64: the time of each item's newest event, or `NO_TIME`."""
    retired: np.ndarray
    """[n_items] bool: items that keep their code, but are no longer recommended."""
    goals: GoalStatistics
    sketch: np.ndarray
    """Hashes of a sample of the training events."""
    catalogue: Catalogue | None = None
    weights: bytes | None = None
    """The network's state as safetensors; a rule has none."""
    graph: GraphFiles | None = None
    """The network in ONNX, where it can be exported."""
    index: IndexFiles | None = None
    """With it, the graph gives `Factors` rather than `Scores`."""

    @cached_property
    def version(self) -> str:
        """A short digest of the contents."""
        contents = self.manifest.model_dump_json() + json.dumps(checksums(self._members()))
        return hashlib.sha256(contents.encode()).hexdigest()[:12]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(path, "model", FORMAT_VERSION, self.manifest.model_dump(mode="json"), self._members())

    def _members(self) -> dict[str, bytes]:
        tables = {name: getattr(self, name) for name in _TABLES}
        tables |= {f"goals.{name}": table for name, table in self.goals._asdict().items()}
        members = {"items.json": json.dumps(self.vocabulary.ids).encode()}
        if catalogue := self.catalogue:
            tables |= {"catalogue.offsets": catalogue.offsets, "catalogue.codes": catalogue.codes}
            members["catalogue.json"] = json.dumps({name: getattr(catalogue, name) for name in _TEXTS}).encode()
        if self.index:
            tables |= {f"index.{name}": table for name, table in self.index.tables.named().items()}
            members |= {f"{_SCANS}{name}.onnx": scan for name, scan in self.index.scans.items()}
        members["tables.safetensors"] = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in tables.items()})
        networks = {"weights.safetensors": self.weights} | dict(zip(_GRAPHS, self.graph or (), strict=False))
        return members | {name: content for name, content in networks.items() if content is not None}

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Bundle:
        fields, members = read_archive(path, "model", FORMAT_VERSION)
        manifest = parse_options(Manifest, fields, f"entry in the manifest of {path}")
        tables = safetensors.numpy.load(members["tables.safetensors"])
        catalogue = index = None
        if scans := {PurePath(name).stem: scan for name, scan in members.items() if name.startswith(_SCANS)}:
            index = IndexFiles(ItemTables._make(tables.get(f"index.{name}") for name in ItemTables._fields), scans)
        if "catalogue.json" in members:
            item_ids, titles, pairs = (json.loads(members["catalogue.json"])[name] for name in _TEXTS)
            attributes = [(column, value) for column, value in pairs]
            catalogue = Catalogue(item_ids, titles, attributes, tables["catalogue.offsets"], tables["catalogue.codes"])
        return cls(
            manifest=manifest,
            vocabulary=Vocabulary(json.loads(members["items.json"])),
            goals=GoalStatistics(*(tables[f"goals.{name}"] for name in GoalStatistics._fields)),
            catalogue=catalogue,
            weights=members.get("weights.safetensors"),
            graph=GraphFiles._make(map(members.get, _GRAPHS)) if _GRAPHS[0] in members else None,
            index=index,
            **{name: tables[name] for name in _TABLES},
        )
