"""What every model of items is: a network that scores queries and declares how it is trained."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from goalrec.data.batches import TrainingSet
from goalrec.data.vocabulary import Schema
from goalrec.inference.scoring import Query, Scores
from goalrec.inference.steering import Steering
from goalrec.nn.stage import Schedule, Stage


class NetworkConfig(Schedule):
    context: int = Field(50, ge=1, le=1024)
    """How many columns a window has: the latest events, after a start token while it fits."""
    batch_size: int = Field(1024, ge=1)
    """Targets in a batch."""
    discount: float = Field(1.0, gt=0, le=1)
    """Of goals."""


class Network[Config: NetworkConfig](nn.Module):
    """A network must be buildable from its config and schema alone, and keep all its state in `state_dict`.

    When items are added, a larger network is built and the old state is copied into the leading part of each tensor.
    So an axis that runs over items must have item i at a fixed place: any special tokens come first.
    """

    config_type: ClassVar[type[NetworkConfig]] = NetworkConfig
    steering: ClassVar[Steering] = "none"
    exportable: ClassVar[bool] = True
    """Whether tracing `forward` gives an ONNX graph for any number of rows and columns."""
    picks_goals: ClassVar[bool] = False
    """Whether it picks the best of several goals for a row without guidance."""
    updatable: ClassVar[bool] = True
    """Whether it can go on from a log that holds only newer events."""
    knobs: ClassVar[Mapping[str, Sequence[float]]] = {}
    """Scalar buffers that are set by ranking validation data, and the values to try for each.

    A knob may weigh a window's items against each other and against the rest, but never reorders the rest.
    """

    def __init__(self, config: Config, schema: Schema) -> None:
        super().__init__()
        self.config = config
        self.schema = schema

    @classmethod
    def suggest(cls, data: TrainingSet) -> dict[str, Any]:
        """Settings that follow from the data. The user's own take precedence."""
        return {}

    @classmethod
    def measure(cls, data: TrainingSet) -> dict[str, Any]:
        """Sizes that the data dictates, beyond the schema's. They are measured again whenever it grows."""
        return {}

    def stages(self, data: TrainingSet) -> list[Stage]:
        """Take any statistics from `data` into buffers, and declare the stages of training in order."""
        raise NotImplementedError

    def forward(self, query: Query[Tensor]) -> Scores[Tensor]:
        """Score every item as the next one after each row's last column."""
        raise NotImplementedError

    @property
    def device(self) -> Any:
        return next(iter(self.state_dict().values())).device
