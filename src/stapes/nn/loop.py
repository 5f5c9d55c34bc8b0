"""The one training loop: seeded, resumable after a kill, on any device.

    network = train(
        Autoencoder,
        Recipe(epochs=100, schedule=Cosine(20), patience=10),
        training,
        batches=lambda rng: ((pictures[chosen],) for chosen in shuffled(len(pictures), 64, rng)),
        steps=batch_count(len(pictures), 64),
        loss=lambda network, batch: mse_loss(network(batch), batch),
        validation=lambda: [(held_out,)],
        depends_on=[pictures, held_out],
    )

Every epoch draws its randomness from the seed and its own number alone, so a checkpoint needs no
generator state. Callers keep to that by drawing only from `rng` and from PyTorch's own generator.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from stapes.errors import ModelError, SettingError
from stapes.nn.checkpoint import Checkpoint, TrainingRun
from stapes.nn.training import Recipe, Training
from stapes.util.arrays import Ints
from stapes.util.progress import track

Network = TypeVar("Network", bound=torch.nn.Module)
Batch = Sequence[NDArray[Any] | torch.Tensor]

_generator_lock = threading.RLock()  # PyTorch has one generator for all threads.


def train(
    build: Callable[[], Network],
    recipe: Recipe,
    training: Training,
    *,
    batches: Callable[[np.random.Generator], Iterable[Batch]],
    steps: int,
    loss: Callable[..., torch.Tensor],
    depends_on: Iterable[object],
    validation: Callable[[], Iterable[Batch]] | None = None,
    description: str = "Training",
    keep_checkpoint: bool = False,
) -> Network:
    """Build a network under the seed and train it. It returns on the CPU, in evaluation mode.

    `batches` yields one epoch's `steps` batches. A batch's arrays reach `loss(network, *tensors)` as
    tensors on the device. With `validation`, the weights with the least loss on it are returned.
    `depends_on` holds the data (arrays) and settings (anything with a stable `repr`) that the callables
    use: a checkpoint is resumed only if these, the recipe and the initial weights are the same.
    `keep_checkpoint` is for a stage that others follow. Its caller removes the file.
    """
    device = choose_device(training.device)
    with _reproducible(device):
        _seed(training.seed, 0)
        network = build()
        checkpoint = None
        if training.checkpoint is not None:
            weights = (tensor.cpu().numpy() for tensor in network.state_dict().values())
            settings = (recipe, training.preset, training.seed, steps, validation is None)
            checkpoint = Checkpoint(training.checkpoint, _identity(settings, weights, depends_on))
        run = TrainingRun(network.to(device), _optimiser(network, recipe))
        if checkpoint:
            checkpoint.resume(run)

        def batch_loss(batch: Batch) -> torch.Tensor:
            return loss(network, *(torch.as_tensor(part, device=device) for part in batch))

        for epoch in track(range(run.epochs_done, recipe.epochs), description):
            _train_epoch(run, recipe, map(batch_loss, batches(_seed(training.seed, epoch + 1))), steps)
            if validation is not None:
                _validate(run, validation(), batch_loss)
                if recipe.patience is not None and run.epochs_done - run.best_epochs_done >= recipe.patience:
                    break
            if checkpoint and run.epochs_done < recipe.epochs:
                checkpoint.save_if_due(run)
    if run.best_weights:
        network.load_state_dict(run.best_weights)
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise _diverged(run.epochs_done)
    if checkpoint and not keep_checkpoint:
        checkpoint.remove()
    network.zero_grad()
    return network.cpu().eval()


def batch_count(examples: int, size: int) -> int:
    return math.ceil(examples / size)


def shuffled(examples: int, size: int, rng: np.random.Generator) -> Sequence[Ints]:
    """One epoch's indices, in batches of nearly equal size, so that batch norm meets no tiny last one."""
    return np.array_split(rng.permutation(examples), batch_count(examples, size))


def choose_device(name: str) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    device = torch.device(present[0] if name == "auto" else name)
    if (device.index or 0) >= counts[device.type]:
        raise SettingError(f"PyTorch finds no device {name!r} here; it finds {', '.join(present)}")
    return device


def _train_epoch(run: TrainingRun, recipe: Recipe, losses: Iterable[torch.Tensor], steps: int) -> None:
    run.network.train()
    for step, loss in enumerate(losses):
        if not loss.isfinite():
            raise _diverged(run.epochs_done + 1)
        factor = recipe.schedule.factor(run.epochs_done + step / steps, recipe.epochs)
        for group in run.optimiser.param_groups:
            group["lr"] = recipe.learning_rate * factor
        run.optimiser.zero_grad()
        torch.autograd.backward(loss)
        if recipe.max_gradient_norm is not None:
            torch.nn.utils.clip_grad_norm_(run.network.parameters(), recipe.max_gradient_norm)
        run.optimiser.step()
    run.epochs_done += 1


def _validate(
    run: TrainingRun, batches: Iterable[Batch], batch_loss: Callable[[Batch], torch.Tensor]
) -> None:
    run.network.eval()
    with torch.no_grad():
        losses, sizes = zip(*((float(batch_loss(batch)), len(batch[0])) for batch in batches), strict=True)
    loss = float(np.average(losses, weights=sizes))
    if not math.isfinite(loss):
        raise _diverged(run.epochs_done)
    if loss < run.best_loss:
        run.best_loss, run.best_epochs_done = loss, run.epochs_done
        run.best_weights = {name: tensor.clone() for name, tensor in run.network.state_dict().items()}


def _diverged(epoch: int) -> ModelError:
    return ModelError(
        f"training failed in epoch {epoch}: the loss or the weights are no longer finite numbers. "
        "Check the recordings, or try another seed"
    )


def _optimiser(network: torch.nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "nesterov":
        return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay, nesterov=True)
    adam = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return adam(parameters, rate, weight_decay=decay, fused=True)


def _seed(seed: int, stage: int) -> np.random.Generator:
    rng = np.random.default_rng([seed, stage])
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


@contextmanager
def _reproducible(device: torch.device) -> Iterator[None]:
    """Deterministic convolutions, and the caller's own random state left as it was."""
    gpus = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with (
        _generator_lock,
        torch.random.fork_rng(gpus, device_type="cuda"),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        yield


def _identity(*groups: Iterable[object]) -> str:
    digest = hashlib.sha256()

    def add(item: object) -> None:
        if isinstance(item, torch.Tensor):
            add(item.numpy(force=True))
        elif isinstance(item, np.ndarray):
            digest.update(f"{item.dtype}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).data)
        elif isinstance(item, list | tuple):  # The repr of an array within would leave values out.
            add(len(item))
            for part in item:
                add(part)
        else:
            digest.update(f"{item!r},".encode())

    for group in groups:
        for item in group:
            add(item)
    return digest.hexdigest()
