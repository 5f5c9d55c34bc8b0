"""A microphone or a stream as a source of clips, opened again whenever it fails."""

import logging
import secrets
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from threading import Event

from stapes.codecs.container import Record, triggered_stream
from stapes.edge.clock import moment
from stapes.edge.encoder import ClipEncoder
from stapes.edge.health import Health
from stapes.edge.outbox.queue import Outbox, QueuedClip
from stapes.edge.sources.capture_process import Input
from stapes.edge.sources.segmenter import AudioBlock, Segmenter
from stapes.errors import AudioError, StapesError
from stapes.signal.rungs import Waveform
from stapes.util.child_process import ChildProcess, module_command
from stapes.util.units import duration
from stapes.util.urls import Address

_OPENING_SECONDS = 30
_AUDIO_ONLY_SECONDS = 6
_LONGEST_PAUSE = 30

log = logging.getLogger(__name__)


class LiveSource:
    def __init__(
        self, wanted: Input, segmenter: Segmenter, encoder: ClipEncoder, outbox: Outbox, stall: float
    ) -> None:
        source = wanted.source
        self.name = str(source) if isinstance(source, Address) else f"the microphone {source}".strip()
        self.health = Health(self.name, stall + _OPENING_SECONDS)
        self.failures = 0
        self._wanted, self._segmenter, self._encoder, self._outbox = wanted, segmenter, encoder, outbox
        self._stall = stall
        self._storing = Health("storing clips")
        self._stream, self._sequence, self._began = secrets.randbits(64), 0, moment()
        if segmenter.is_triggered:
            self._stream = triggered_stream(self._stream)

    def run(self, stop: Event, once: bool) -> None:
        """`once` ends after the first clip, or at the first failure."""
        pause = 0.5
        while not stop.is_set():
            try:
                with closing(self._blocks(stop)) as blocks:
                    for block in blocks:
                        self.health.works()
                        for clip in self._segmenter.feed(block):
                            self._keep(clip)
                            pause = 0.5
                            if once:
                                return
            except AudioError as error:
                if once:
                    raise AudioError(f"{self.name}: {error}") from None
                self.health.fails(error)
            stop.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _keep(self, clip: AudioBlock) -> None:
        sequence, self._sequence = self._sequence, self._sequence + 1
        try:
            sound = Waveform.from_samples(clip.samples, clip.rate)
            start = max(0, clip.moment - self._began)
            record = self._encoder.encode(
                sound, Record(b"", self._stream, sequence, None, start, sound.seconds)
            )
            self._outbox.add([QueuedClip(record, clip.moment)])
        except StapesError as error:
            self._storing.fails(error)
            self._outbox.count_lost()
            self.failures += 1
        else:
            self._storing.works()

    def _blocks(self, stop: Event) -> Generator[AudioBlock, None, None]:
        """Some cameras send nothing unless their video is asked for too. It is costly, so it comes second."""
        wanted, patience = self._wanted, self._stall + _OPENING_SECONDS
        if isinstance(wanted.source, Address):
            if (yield from self._captured(wanted, _AUDIO_ONLY_SECONDS, stop)):
                return
            wanted = replace(wanted, with_video=True)
        if not (yield from self._captured(wanted, patience, stop)):
            raise AudioError("it gives no sound")

    def _captured(self, wanted: Input, patience: float, stop: Event) -> Generator[AudioBlock, None, bool]:
        """True once stopped, and false if no first sound comes within `patience`."""
        # Its libraries' own messages are discarded, since they may quote a password.
        capture = ChildProcess(module_command("stapes.edge.sources.capture_process"), silent=True)
        try:
            capture.connection.send(wanted)
            deadline, first = moment() + self._stall + _OPENING_SECONDS, True
            while not stop.is_set():
                if capture.connection.poll(0.2):
                    block = capture.connection.recv()
                    if isinstance(block, StapesError):
                        raise block
                    if isinstance(block, AudioBlock):
                        if first and wanted.with_video:
                            log.info("%s gave no sound alone, so its video is taken and discarded", self.name)
                        yield replace(block, after_gap=block.after_gap or first)
                        deadline, first = moment() + self._stall, False
                    elif block == "opening":
                        deadline = moment() + patience
                    elif first:
                        return False
                    else:
                        raise AudioError("the stream ended")
                elif moment() > deadline:
                    if first:
                        return False
                    raise AudioError(f"no sound for {duration(self._stall)}")
            return True
        except (EOFError, OSError):
            raise AudioError("the process that reads it has ended") from None
        finally:
            capture.kill()
