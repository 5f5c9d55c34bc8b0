"""The sensor: one thread fills the outbox from a source, and another empties it over a link."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from stapes.edge.budget import lorawan
from stapes.edge.clock import Clock, is_synchronised, moment
from stapes.edge.encoder import ClipEncoder, ReplayBuffer
from stapes.edge.outbox import ownership
from stapes.edge.outbox.database import Store
from stapes.edge.outbox.queue import ROW_BYTES, Outbox
from stapes.edge.settings import Settings
from stapes.edge.sources.capture_process import Input
from stapes.edge.sources.folder import Choice, FolderSource
from stapes.edge.sources.live import LiveSource
from stapes.edge.sources.segmenter import Loudness, Segmenter
from stapes.edge.transports.base import Link
from stapes.edge.transports.http import HttpLink
from stapes.edge.transports.modem import Modem
from stapes.edge.transports.mqtt import MqttLink
from stapes.edge.transports.uploader import Uploader, quiet_interval
from stapes.errors import SettingError
from stapes.protocol import Heartbeat
from stapes.signal.reading import ReadOptions
from stapes.util.units import DAY, duration, size
from stapes.util.urls import tls_context

_LIVE_STALL_SECONDS = 15
_GRACE_SECONDS = 5

log = logging.getLogger(__name__)


def sense(settings: Settings, stop: Event | None = None, clock: Clock | None = None) -> bool:
    """Run until `stop`, an interrupt, or the end of a single run. Returns whether nothing went wrong."""
    # A request for a clip comes with a reply, so it may be a few rounds away.
    replay_buffer = ReplayBuffer(settings.replay, 3 * quiet_interval(settings.batch))
    encoder, link = ClipEncoder(settings.codec, replay_buffer), _link(settings)
    packet_bytes = encoder.rehearse(settings.clip)
    if settings.outbox_size < (least := 20 * (packet_bytes + ROW_BYTES)):
        raise SettingError(f"for {settings.codec.spec}, --outbox-size must be above {size(least)}")
    spacing, every = _pace(settings, packet_bytes)
    with closing(Store(settings.outbox_folder)) as store:
        clock = clock or Clock(lambda: settings.trust_clock or is_synchronised())
        outbox = Outbox(store, settings.outbox_size, clock, settings.owner)
        if settings.adopt:
            outbox.adopt(settings.adopt)
        source = _source(settings, every, encoder, outbox)
        uploader: Uploader | Modem
        if link:
            scheduled = isinstance(source, LiveSource) and not _loudness(settings)
            heartbeat = Heartbeat(
                quiet_interval(settings.batch),
                every=(every or settings.clip) if scheduled else None,
                version=version("stapes"),
                replay=tuple(replay_buffer.codecs),
            )
            uploader = Uploader(link, outbox, replay_buffer, source.health, heartbeat, settings.batch)
        else:
            uploader = Modem(settings.command or [], outbox, spacing, settings.timeout)
            if _loudness(settings):
                log.warning(
                    "a bare packet cannot say that loudness chose it: if this sensor listens to a place, "
                    "run `stapes sensor set NAME --triggered` on the server, or its levels pass for averages"
                )
        pace = f", at most one in {duration(spacing)}" if spacing else ""
        log.info("sending %s from %s to %s%s", settings.codec.spec, source.name, uploader.name, pace)
        log.info("the outbox is in %s", store.path.parent)
        if not link:  # With a link, some may yet prove to be this sensor's.
            ownership.warn_of_parked(store)
        try:
            _run(source, uploader, stop or Event(), settings.once)
        finally:
            tally = outbox.tally
            log.info(
                "clips: %d sent, %d waiting, %d ever dropped", uploader.sent, tally.waiting, tally.dropped
            )
        if others := sum(ownership.parked(store).values()):
            log.warning("clips that were not sent, since they may be another sensor's: %d", others)
        return not (source.failures or uploader.failures or tally.waiting or others)


def _run(source: FolderSource | LiveSource, uploader: Uploader | Modem, stop: Event, once: bool) -> None:
    endings: SimpleQueue[BaseException | None] = SimpleQueue()
    source_ended = Event()

    def listen() -> None:
        source.run(stop, once)
        source_ended.set()

    def report(work: Callable[[], None]) -> None:
        try:
            work()
            endings.put(None)
        except BaseException as error:
            endings.put(error)

    works = (listen, lambda: uploader.run(stop, source_ended, once))
    threads = [Thread(target=report, args=[work], daemon=True) for work in works]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            if error := endings.get():
                raise error
    finally:  # A thread that waits on the network is left behind: what it was sending is still on disk.
        stop.set()
        deadline = moment() + _GRACE_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - moment()))


def _link(settings: Settings) -> Link | None:
    if not (settings.to and settings.token):
        return None
    address = settings.to
    if address.scheme == "http" and address.host not in ("localhost", "127.0.0.1", "::1"):
        log.warning("%s is not encrypted: whoever is on the way can read the token", address)
    kind = HttpLink if address.scheme.startswith("http") else MqttLink
    files = settings.authority, settings.certificate, settings.key
    return kind(
        address, settings.token, tls_context(*files) if address.is_encrypted else None, settings.timeout
    )


def _pace(settings: Settings, packet_bytes: int) -> tuple[float, float | None]:
    """The seconds between a command's calls, and between clips. Live clips must not outrun the calls."""
    spacing, every = settings.spacing, settings.every
    if not settings.command:
        return 0, every
    if spacing is None:
        if packet_bytes > lorawan.MAX_PAYLOAD:
            raise SettingError(
                f"a packet of {packet_bytes} bytes fits no LoRaWAN frame; for another radio, give --spacing"
            )
        spacing = lorawan.safe_spacing(
            settings.codec.value if settings.codec.shortest_prefix else packet_bytes
        )
    if every is not None and every < spacing:
        raise SettingError(
            f"a clip every {duration(every)} outruns calls that are {duration(spacing)} apart: "
            "`stapes plan` finds --every and --spacing for a data rate"
        )
    if every is None and not isinstance(settings.source, Path):
        every = max(settings.clip, 1.25 * spacing)
    return spacing, every


def _loudness(settings: Settings) -> Loudness | None:
    return None if settings.loud is None and settings.rise is None else Loudness(settings.loud, settings.rise)


def _source(
    settings: Settings, every: float | None, encoder: ClipEncoder, outbox: Outbox
) -> FolderSource | LiveSource:
    if isinstance(settings.source, Path):
        reading = ReadOptions(settings.channel, settings.zone, notify=lru_cache(log.info))
        choice = Choice(settings.clip, every, _loudness(settings), reading)
        return FolderSource(settings.source, choice, encoder, outbox, settings.settle, settings.stall or DAY)
    segmenter = Segmenter(settings.clip, every or settings.clip, _loudness(settings))
    stall = settings.stall or _LIVE_STALL_SECONDS
    wanted = Input(settings.source, settings.camera_authority, settings.channel)
    return LiveSource(wanted, segmenter, encoder, outbox, stall)
