"""How a training run is carried out, whatever it trains."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field

from goalrec.errors import GoalrecError


class RunSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=2**32)
    max_time: float | None = Field(None, gt=0)
    """Seconds."""
    device: str = "auto"
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    checkpoint: Path | None = None
    """A folder. A run that finds its own checkpoints there resumes from them."""
    progress: bool | None = None
    """Whether to show a progress bar on standard error; by default, when that is a terminal."""

    def torch_device(self) -> torch.device:
        name = self.device if self.device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cuda" and "LOCAL_RANK" in os.environ:  # Under torchrun, each process has a GPU of its own.
            name = f"cuda:{os.environ['LOCAL_RANK']}"
        try:
            return torch.empty(0, device=name).device
        except RuntimeError, AssertionError, ImportError:
            raise GoalrecError(f"The device {self.device!r} is not available here. Use auto or cpu.") from None

    def own_randomness(self) -> AbstractContextManager[None]:
        """A block that leaves the caller's random streams as they were, on the CPU and on this GPU."""
        device = self.torch_device()
        return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])

    def uses_bfloat16(self) -> bool:
        """By default only where the hardware computes in it; emulating it is slower than float32."""
        if self.precision != "auto":
            return self.precision == "bfloat16"
        kind = self.torch_device().type
        if kind == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
