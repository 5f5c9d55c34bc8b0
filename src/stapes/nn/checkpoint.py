"""The state of a training run between two epochs, and the file that keeps it."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

from stapes.archive import Archive
from stapes.errors import ModelError

_KIND = "checkpoint"
_WORK_PER_SAVE = 50  # Saving takes at most about a fiftieth of the run.


@dataclass
class TrainingRun:
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    epochs_done: int = 0
    best_loss: float = math.inf
    best_epochs_done: int = 0
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)


class Checkpoint:
    def __init__(self, path: Path, identity: str) -> None:
        """`identity` stands for the data and settings: a file with another is not resumed."""
        self._path = path
        self._identity = identity
        self._due = -math.inf

    def resume(self, run: TrainingRun) -> None:
        try:
            archive = Archive.load(self._path)
        except ModelError:  # Absent or damaged: the run starts afresh.
            return
        if archive.kind != _KIND or archive.facts.get("identity") != self._identity:
            return
        groups: dict[str, dict[str, torch.Tensor]] = {}
        for key, array in archive.arrays.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = torch.from_numpy(array)
        run.network.load_state_dict(groups.pop("network"))
        run.best_weights = groups.pop("best", {})
        moments = {int(parameter): state for parameter, state in groups.items()}
        run.optimiser.load_state_dict({**run.optimiser.state_dict(), "state": moments})
        # A fused optimiser pairs moments with weights by their place in memory, and the file is in C order.
        for parameter, state in run.optimiser.state.items():
            for name, moment in state.items():
                if moment.shape == parameter.shape:
                    state[name] = torch.empty_like(parameter).copy_(moment)
        run.epochs_done, run.best_loss, run.best_epochs_done = archive.facts["progress"]

    def save_if_due(self, run: TrainingRun) -> None:
        start = time.monotonic()
        if start < self._due:
            return
        groups = {"network": run.network.state_dict(), "best": run.best_weights}
        groups |= run.optimiser.state_dict()["state"]
        arrays = {
            f"{group}/{name}": tensor.cpu().numpy()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
        progress = [run.epochs_done, run.best_loss, run.best_epochs_done]
        Archive(_KIND, 1, {"identity": self._identity, "progress": progress}, arrays).save(self._path)
        self._due = start + _WORK_PER_SAVE * (time.monotonic() - start)

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()
