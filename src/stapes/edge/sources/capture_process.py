"""A process that reads a microphone or a stream, and passes the sound to the sensor.

A driver whose device is pulled out may hang or abort, and PortAudio lists devices only once. A process of
its own can always be killed, and starts afresh.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Queue
from typing import Literal

from stapes.edge.clock import moment
from stapes.edge.sources.losses import without_overruns
from stapes.edge.sources.segmenter import BLOCK_SECONDS, AudioBlock
from stapes.errors import AudioError, MissingDependencyError, StapesError
from stapes.util.arrays import Floats
from stapes.util.child_process import end_with_parent, parent_connection
from stapes.util.urls import Address

_BACKLOG_BLOCKS = 600  # What may gather while the sensor encodes.

Message = AudioBlock | StapesError | Literal["opening", "ended"]


@dataclass(frozen=True)
class Input:
    source: str | Address
    """A stream, or part of a microphone's name: none of it for the default one."""
    authority: Path | None = None
    channel: int | None = None
    """Counted from 1."""
    with_video: bool = False


def _microphone(name: str, channel: int) -> Iterator[tuple[Floats, int, bool]]:
    try:
        import sounddevice
    except OSError:
        raise MissingDependencyError(
            "a microphone needs the PortAudio library: on Debian and Raspberry Pi OS, "
            "run sudo apt install libportaudio2"
        ) from None
    device = int(name) if name.isdecimal() else name or None
    try:
        with sounddevice.InputStream(device=device, channels=channel, dtype="float32", latency=0.5) as stream:
            rate = round(stream.samplerate)
            for samples, gap in without_overruns(stream.read(round(rate * BLOCK_SECONDS)) for _ in count()):
                yield samples[:, -1], rate, gap
    except (sounddevice.PortAudioError, ValueError) as error:
        inputs = [repr(each["name"]) for each in sounddevice.query_devices() if each["max_input_channels"]]
        cause = " ".join(str(error).split())
        raise AudioError(
            f"{cause}. The inputs are {', '.join(inputs)}" if inputs else "no free input device is connected"
        ) from None


def _read(wanted: Input, backlog: Queue[Message]) -> None:
    try:
        if isinstance(wanted.source, Address):
            from stapes.edge.sources.camera import listen

            blocks = listen(wanted.source, wanted.authority, wanted.with_video, wanted.channel)
        else:
            blocks = _microphone(wanted.source, wanted.channel or 1)
        backlog.put("opening")
        for samples, rate, gap in blocks:
            backlog.put(AudioBlock(samples, rate, moment() - len(samples) / rate, gap))
        backlog.put("ended")
    except StapesError as error:
        backlog.put(error)
    except Exception as error:
        backlog.put(AudioError(f"reading it failed ({type(error).__name__})"))


def _pass_on(backlog: Queue[Message], sensor: Connection) -> None:
    while True:
        sensor.send(backlog.get())


def main() -> None:
    sensor = parent_connection()
    backlog: Queue[Message] = Queue(_BACKLOG_BLOCKS)
    try:
        threading.Thread(target=_read, args=(sensor.recv(), backlog)).start()
        threading.Thread(target=_pass_on, args=(backlog, sensor)).start()
    finally:
        end_with_parent(sensor)


if __name__ == "__main__":
    main()
