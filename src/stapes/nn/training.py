"""The options of a training run. This module loads without PyTorch."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from stapes.errors import SettingError

Preset = Literal["quick", "paper"]
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Training:
    """What the user chooses."""

    preset: Preset = "quick"
    """`quick` takes minutes on two cores; `paper` is the published recipe."""
    device: str = "auto"
    seed: int = 0
    checkpoint: Path | None = None
    """A file in which the run keeps its state, so that the same call resumes after a kill."""

    def __post_init__(self) -> None:
        if self.preset not in get_args(Preset):
            raise SettingError(f"the preset must be quick or paper, not {self.preset!r}")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", self.device):
            raise SettingError(f"the device must be auto, cpu, cuda, cuda:N or mps, not {self.device!r}")
        if not 0 <= self.seed <= MAX_SEED:
            raise SettingError(f"the seed must be from 0 to {MAX_SEED}, not {self.seed}")


@dataclass(frozen=True)
class Cosine:
    """Half a cosine down to zero in each `period` epochs, set once an epoch, restarting at the top."""

    period: int

    def factor(self, epoch: float, epochs: int) -> float:
        return (1 + math.cos(math.pi * (int(epoch) % self.period) / self.period)) / 2


@dataclass(frozen=True)
class OneCycle:
    """Up from 1/25 of the rate during the first `rise` of the run, then down to zero; set at every step."""

    rise: float = 0.3

    def factor(self, epoch: float, epochs: int) -> float:
        done = epoch / epochs
        if done < self.rise:
            return 1 - 0.96 * (1 + math.cos(math.pi * done / self.rise)) / 2
        return (1 + math.cos(math.pi * (done - self.rise) / (1 - self.rise))) / 2


@dataclass(frozen=True)
class StepDecay:
    """A tenth of the rate after each of the `milestones` (shares of the run), and during the warm-up."""

    milestones: tuple[float, ...] = ()
    warm_up_epochs: int = 0

    def factor(self, epoch: float, epochs: int) -> float:
        passed = sum(epoch >= share * epochs for share in self.milestones)
        return 0.1 ** (passed + (epoch < self.warm_up_epochs))


@dataclass(frozen=True)
class Recipe:
    """How one network is optimised."""

    epochs: int
    learning_rate: float = 1e-3
    optimiser: Literal["adam", "adamw", "nesterov"] = "adam"
    weight_decay: float = 0.0
    schedule: Cosine | OneCycle | StepDecay = field(default_factory=StepDecay)
    """Constant unless given."""
    patience: int | None = None
    """Stop after this many epochs without a better validation loss."""
    max_gradient_norm: float | None = None
