"""The options of a training run. This module loads without PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Preset = Literal["quick", "paper"]


@dataclass(frozen=True)
class Training:
    preset: Preset = "quick"
    """`quick` takes minutes on two cores; `paper` is the published recipe."""
    device: str = "auto"
    seed: int = 0
    checkpoint: Path | None = None
    """A file in which the run keeps its state, so that the same call resumes after a kill."""
