"""`sense`."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from stapes.cli.common import options
from stapes.cli.common.output import complain
from stapes.util.units import parse_bytes, parse_seconds


def _option(metavar: str, help: str, envvar: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help, envvar=envvar, readable=False)


def sense(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", envvar="STAPES_SOURCE", help="mic, mic:NAME, an rtsp:// URL, or a folder."
        ),
    ],
    to: Annotated[
        str | None, _option("URL", "A server (http, https) or a broker (mqtt, mqtts).", "STAPES_TO")
    ] = None,
    token: Annotated[str | None, _option("TEXT", "What `stapes sensor add` printed.", "STAPES_TOKEN")] = None,
    token_file: Annotated[Path | None, _option("FILE", "Holds the token.", "STAPES_TOKEN_FILE")] = None,
    ca: Annotated[Path | None, _option("FILE", "Trust this certificate authority, and no other.")] = None,
    camera_ca: Annotated[Path | None, _option("FILE", "The same for an rtsps:// source.")] = None,
    mqtt_cert: Annotated[
        Path | None, _option("FILE", "A client certificate, for a broker that asks for one.")
    ] = None,
    mqtt_key: Annotated[Path | None, _option("FILE", "Its key, unless that is in the same file.")] = None,
    batch: Annotated[str, _option("TIME", "How often to send what has gathered.")] = "1m",
    command: Annotated[
        str | None, _option("TEXT", "Run this for each packet, which {hex} or {base64} stands for.")
    ] = None,
    spacing: Annotated[
        str | None, _option("TIME", "The least time between calls. By default, enough for 1% at SF12.")
    ] = None,
    timeout: Annotated[str, _option("TIME", "How long a reply or a call may take.")] = "30s",
    codec: options.CodecSpec = None,
    max_bytes: options.MaxBytes = None,
    bitrate: options.Bitrate = None,
    weights: options.Weights = None,
    tagger: options.TaggerName = None,
    clip: options.ClipSeconds = 10.0,
    channel: options.Channel = None,
    zone: options.Zone = None,
    every: Annotated[
        str | None, _option("TIME", "One clip in this time, such as 15m. By default, all.")
    ] = None,
    loud: Annotated[float | None, _option("DBFS", "Only clips that reach this level, such as -30.")] = None,
    rise: Annotated[float | None, _option("DB", "Only clips that rise so far above the background.")] = None,
    replay: Annotated[
        list[str] | None, _option("CODEC", "Let the server ask for recent clips as mel or opus.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Send what a folder holds, or one live clip, and exit.")
    ] = False,
    settle: Annotated[str, _option("TIME", "A file is complete when unchanged for this long.")] = "10s",
    stall: Annotated[
        str | None, _option("TIME", "A source has stalled after this long: 15s, or 1d for a folder.")
    ] = None,
    outbox: Annotated[
        Path | None, _option("DIR", "Where clips wait. By default in ~/.local/state/stapes.")
    ] = None,
    outbox_size: Annotated[str, _option("SIZE", "Past this, the oldest clips are dropped.")] = "100MB",
    adopt: Annotated[
        list[str] | None, _option("ID", "Send clips that wait for another token as this sensor's.")
    ] = None,
    trust_clock: Annotated[
        bool, typer.Option("--trust-clock", help="The clock has a battery, and is right without a network.")
    ] = False,
) -> None:
    """Listen, encode and send. Only digests leave the sensor, unless --codec or --replay says otherwise."""
    from stapes.edge import agent
    from stapes.edge.settings import Settings, parse_source, read_token
    from stapes.edge.transports.modem import parse_command
    from stapes.util.urls import Address

    reading = options.read_options(channel, zone)
    settings = Settings(
        parse_source(source),
        options.choose_codec(codec, max_bytes, bitrate, weights),
        clip=clip,
        channel=reading.channel,
        zone=reading.zone,
        every=_seconds(every),
        loud=loud,
        rise=rise,
        once=once,
        settle=parse_seconds(settle),
        stall=_seconds(stall),
        to=None if to is None else Address.parse(to, "--to", ("http", "https", "mqtt", "mqtts")),
        token=read_token(token, token_file),
        authority=ca,
        certificate=mqtt_cert,
        key=mqtt_key,
        adopt=tuple(adopt or ()),
        camera_authority=camera_ca,
        batch=parse_seconds(batch),
        timeout=parse_seconds(timeout),
        replay=tuple(spec for specs in replay or () for spec in specs.split(",")),
        command=None if command is None else parse_command(command),
        spacing=_seconds(spacing),
        outbox=outbox,
        outbox_size=parse_bytes(outbox_size),
        trust_clock=trust_clock,
    )
    try:
        with _as_a_service():
            went_well = agent.sense(settings)
    except KeyboardInterrupt:
        if once:
            raise
        return
    raise typer.Exit(0 if went_well else 1)


def _seconds(text: str | None) -> float | None:
    return None if text is None else parse_seconds(text)


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            complain(record.getMessage())
        except OSError:  # A log that is full or closed is no reason to stop listening.
            return


@contextmanager
def _as_a_service() -> Iterator[None]:
    """Log to standard error, and let SIGTERM act as Ctrl-C does."""
    log, handler = logging.getLogger("stapes.edge"), _Log()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, former)
        log.removeHandler(handler)
