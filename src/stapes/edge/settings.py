"""What the owner asks of a sensor, checked before anything starts."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from stapes.codecs.base import Codec
from stapes.edge.outbox.ownership import RADIO, UNMARKED
from stapes.errors import SettingError
from stapes.protocol import MAX_INTERVAL, ProtocolError, Token
from stapes.signal.reading.folders import opened
from stapes.signal.rungs import FLOOR_DB
from stapes.util.state_folder import state_folder
from stapes.util.units import DAY, MINUTE, duration
from stapes.util.urls import Address, tls_context

Source = Path | Address | str
"""A folder, a stream, or part of a microphone's name."""


@dataclass(frozen=True)
class Settings:
    source: Source
    codec: Codec
    clip: float = 10
    channel: int | None = None
    """Counted from 1. By default all are mixed."""
    zone: tzinfo | None = None
    every: float | None = None
    loud: float | None = None
    rise: float | None = None
    once: bool = False
    settle: float = 10
    stall: float | None = None
    camera_authority: Path | None = None
    to: Address | None = None
    token: Token | None = None
    authority: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    adopt: tuple[str, ...] = ()
    batch: float = MINUTE
    timeout: float = 30
    replay: tuple[str, ...] = ()
    command: list[str] | None = field(default=None, repr=False)
    spacing: float | None = None
    outbox: Path | None = None
    outbox_size: int = 100_000_000
    trust_clock: bool = False

    def __post_init__(self) -> None:
        if (self.to is None) == (self.command is None):
            raise SettingError("give either --to URL or --command COMMAND")
        if self.to and not self.token:
            raise SettingError("give the sensor's token in STAPES_TOKEN, --token-file or --token")
        if self.to and self.to.user and self.to.scheme.startswith("http"):
            raise SettingError("an HTTP address takes no login: the token is the login")
        if self.to and self.authority and not self.to.is_encrypted:
            raise SettingError("--ca needs an address that begins with https:// or mqtts://")
        if (self.certificate or self.key) and not (self.to and self.to.scheme == "mqtts"):
            raise SettingError("--mqtt-cert and --mqtt-key need an address that begins with mqtts://")
        if not all(re.fullmatch(f"[0-9a-f]{{12}}|{RADIO}|{UNMARKED}", owner) for owner in self.adopt):
            raise SettingError(f"--adopt takes a token's id of 12 hex digits, {RADIO} or {UNMARKED}")
        if self.to and self.spacing is not None:
            raise SettingError("--spacing is for --command; with --to, give --batch")
        if self.command and self.replay:
            raise SettingError("--replay needs a way back from the server, which --command does not have")
        if self.zone and not isinstance(self.source, Path):
            raise SettingError("--zone is for a folder of recordings")
        if self.camera_authority:
            if not (isinstance(self.source, Address) and self.source.is_encrypted):
                raise SettingError("--camera-ca needs a source that begins with rtsps://")
            tls_context(self.camera_authority)
        if self.loud is not None and not FLOOR_DB < self.loud < 0:
            raise SettingError("--loud is in dB against full scale, so below 0, such as -30; or see --rise")
        if self.rise is not None and not 0 < self.rise < -FLOOR_DB:
            raise SettingError("--rise is a number of dB above the background, such as 10")
        check_every(self.every, self.clip)
        for name in ("batch", "timeout", "stall", "spacing", "settle"):
            value, least = getattr(self, name), 0 if name in ("spacing", "settle") else 0.1
            if value is not None and not least <= value <= 7 * DAY:
                raise SettingError(f"--{name} must be from {duration(least)} to 7d")

    @property
    def owner(self) -> str:
        """For whom clips are queued."""
        return self.token.id if self.to and self.token else RADIO

    @property
    def outbox_folder(self) -> Path:
        """By default each source has its own, so that one machine's clips are never sent as another's."""
        if self.outbox:
            return self.outbox
        source = self.source
        if isinstance(source, Address):
            name = f"{source}{source.path}"
        else:
            name = str(source.resolve()) if isinstance(source, Path) else f"mic:{source}"
        if self.channel:  # Each channel may hear another machine.
            name += f"\0{self.channel}"
        return state_folder() / hashlib.sha256(os.fsencode(name)).hexdigest()[:12]


def check_every(every: float | None, clip: float) -> None:
    if every is not None and not clip <= every <= MAX_INTERVAL:
        raise SettingError(f"--every must be from the clip's length, {duration(clip)}, to 31d")


def parse_source(text: str) -> Source:
    if found := re.fullmatch("mic(?:rophone)?(?::(.*))?", text.strip(), re.IGNORECASE):
        return (found[1] or "").strip()
    folder = Path(text).expanduser()
    if text and os.path.isdir(folder):  # noqa: PTH112 (`Path.is_dir` raises for a name that is too long)
        return folder
    if re.search(":/|@", text):  # A mistyped URL must not be quoted back.
        return Address.parse(text, "the source", ("rtsp", "rtsps"))
    raise SettingError(f"the source {text!r} is not a folder, nor mic, mic:NAME or an rtsp:// URL")


def read_token(text: str | None, file: Path | None) -> Token | None:
    """The one token in the file or else in the text, whatever stands around it."""
    if file:
        with opened(file, SettingError) as opened_file:
            text = opened_file.read(1 << 16).decode("ascii", "replace")
    if text is None:
        return None
    found = set(re.findall(r"stp_\w*", text, re.ASCII))
    try:
        if len(found) > 1:
            raise ProtocolError("it holds several tokens, where a sensor has one")
        return Token(found.pop() if found else "")
    except ProtocolError as error:
        raise SettingError(f"{file or 'the token'}: {error}") from None
