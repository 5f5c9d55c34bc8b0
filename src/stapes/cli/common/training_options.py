"""The options of every command that trains a network."""

from pathlib import Path
from typing import Annotated, cast

import typer

from stapes.nn.training import Preset, Training

_PANEL = "Training"

LabelledArgument = Annotated[
    Path,
    typer.Argument(
        metavar="LABELLED",
        help="A folder with a folder a class, ESC-50 or UrbanSound8K, or a CSV of files and labels.",
    ),
]
PresetOption = Annotated[
    str,
    typer.Option(
        "--preset",
        metavar="quick|paper",
        help="quick takes minutes on two cores; paper is the published size and recipe.",
        rich_help_panel=_PANEL,
    ),
]
DeviceOption = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="cpu, cuda, cuda:N or mps. auto takes a GPU if there is one.",
        rich_help_panel=_PANEL,
    ),
]
SeedOption = Annotated[
    int,
    typer.Option("--seed", help="The same seed and data give the same network.", rich_help_panel=_PANEL),
]


def training_for(output_path: Path, preset: str, device: str, seed: int) -> Training:
    """The checkpoint lies beside the output, so that the same command resumes after a kill."""
    checkpoint = output_path.parent / f"{output_path.name}.checkpoint"
    return Training(cast(Preset, preset.lower()), device.lower(), seed, checkpoint)
