"""The arguments and options that several commands share."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stapes.errors import ModelError

if TYPE_CHECKING:
    from stapes.archive import Archive
    from stapes.codecs.base import Codec
    from stapes.signal.reading import ReadOptions

_CODEC_PANEL = "Codec"


def _checked_clip(seconds: float | None) -> float | None:
    from stapes.signal.reading import check_clip_seconds

    return None if seconds is None else check_clip_seconds(seconds)


def _use_tagger(context: typer.Context, name: str | None) -> str | None:
    """The option acts through the environment, which also reaches a model's codec and a bench's workers."""
    if name is not None:
        from stapes.codecs.tags.tagger import using_tagger

        context.with_resource(using_tagger(name))
    return name


# `readable=False` turns off Typer's own check, which would stop a whole batch at one unreadable file.
Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...", readable=False, help="Audio files, .stapes files, or folders of them."
    ),
]
CodecSpec = Annotated[
    str | None,
    typer.Option(
        "--codec",
        metavar="NAME[:value]",
        help="Such as digest:51, tags:32, mel:400, opus:6000 or raw.",
        rich_help_panel=_CODEC_PANEL,
    ),
]
MaxBytes = Annotated[
    int | None,
    typer.Option("--bytes", metavar="N", help="Short for --codec digest:N.", rich_help_panel=_CODEC_PANEL),
]
Bitrate = Annotated[
    int | None,
    typer.Option("--bitrate", metavar="B", help="Short for --codec mel:B.", rich_help_panel=_CODEC_PANEL),
]
Weights = Annotated[
    Path | None,
    typer.Option(
        "--weights", metavar="FILE", help="A learned codec's weights.", rich_help_panel=_CODEC_PANEL
    ),
]
TaggerName = Annotated[
    str | None,
    typer.Option(
        "--tagger",
        metavar="NAME_OR_FOLDER",
        callback=_use_tagger,
        help="The ONNX model that makes tags. By default STAPES_TAGGER, or else mispeech/ced-tiny.",
        rich_help_panel=_CODEC_PANEL,
    ),
]
_CLIP = typer.Option(
    "--clip", metavar="SECONDS", callback=_checked_clip, help="Cut recordings into clips of this length."
)
ClipSeconds = Annotated[float, _CLIP]
OptionalClipSeconds = Annotated[float | None, _CLIP]
Channel = Annotated[
    int | None,
    typer.Option("--channel", metavar="N", help="Hear only this channel, from 1. By default all are mixed."),
]
Zone = Annotated[
    str | None,
    typer.Option(
        "--zone",
        metavar="ZONE",
        help="Of recording times that state none: Europe/Paris, UTC-5. By default this machine's.",
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class", metavar="NAME", help="Of labelled recordings, only this class or group. Repeat it."
    ),
]
Folds = Annotated[
    list[str] | None,
    typer.Option("--fold", metavar="FOLD", help="Of labelled recordings, only this fold. Repeat it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV with a header line.")]


def read_options(channel: int | None, zone: str | None = None, pad: bool = False) -> "ReadOptions":
    """Each assumption about times is told once."""
    from stapes.cli.common.output import complain
    from stapes.signal.reading import ReadOptions
    from stapes.signal.reading.timestamps import parse_zone

    return ReadOptions(channel, parse_zone(zone), pad, cache(complain))


def load_weights(path: Path | None) -> "Archive | None":
    from stapes.archive import Archive

    return None if path is None else Archive.load(path)


def load_model(path: Path) -> "Archive":
    from stapes.archive import Archive

    try:
        return Archive.load(path)
    except ModelError as error:
        raise ModelError(f"{error}. The model is the first argument") from error


def choose_codec(
    codec: str | None,
    max_bytes: int | None,
    bitrate: int | None,
    weights: Path | None,
    default: str | None = None,
) -> "Codec":
    """The codec that the CODEC options name; else `default`, or else the registry's `DEFAULT_SPEC`."""
    from stapes.codecs.registry import DEFAULT_SPEC, make_codec, spec_from

    return make_codec(spec_from(codec, max_bytes, bitrate, default or DEFAULT_SPEC), load_weights(weights))
