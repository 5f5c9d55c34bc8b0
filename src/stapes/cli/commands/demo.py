"""`stapes demo`: the whole path on simulated sound, with no data, network or PyTorch."""

import signal
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stapes.cli.common.output import say
from stapes.errors import SettingError
from stapes.server.settings import DEFAULT_PORT
from stapes.util.extras import require_extra
from stapes.util.progress import track

if TYPE_CHECKING:
    from stapes.util.arrays import Floats

_SECONDS = 10
_HEALTHY_CLIPS = 60
# What happens to the pump, clip by clip: its bearing's wear, or None when it is switched off.
_STORY = (0, 0, 0, 0, 0, 0, 0.2, 0.3, 0.45, 0.6, 0.8, 1, None)


def demo(
    output: Annotated[
        Path | None,
        typer.Option("-o", "--out", metavar="FILE", help="The picture to write: .png, .svg or .pdf."),
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Show a simulated fleet on the dashboard.")] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --serve: keep the fleet in this new folder.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65_535, help=f"With --serve; by default {DEFAULT_PORT}."),
    ] = None,
) -> None:
    """Watch a simulated pump wear out, from 51 bytes a clip."""
    if not serve:
        if data is not None or port is not None:
            raise SettingError("--data and --port go with --serve")
        return _one_pump(output or Path("stapes-demo.png"))
    if output is not None:
        raise SettingError("--serve writes no picture: leave out -o")
    require_extra("server", "stapes demo --serve")
    from stapes.server.demo.run import serve_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a temporary folder goes too.
    return serve_demo(data, DEFAULT_PORT if port is None else port)


def _one_pump(output: Path) -> None:
    import numpy as np

    from stapes.api import learn
    from stapes.signal.simulate import RATE, Pump
    from stapes.tasks.detect.plots import Chart

    Chart.check_suffix(output)
    random = np.random.default_rng(0)
    say(f"A simulated pump, recorded to WAV, in clips of {_SECONDS} s ({2 * _SECONDS * RATE:,} bytes each).")
    sounds = (Pump().record(_SECONDS, random) for _ in track(range(_HEALTHY_CLIPS), "Recording"))
    (healthy,) = _packets_through_file(sounds, "digest:51")
    model = learn(healthy)
    say(
        f"Learned from {len(healthy)} healthy packets, {sum(map(len, healthy)):,} bytes in all. "
        f"False-alarm rate {model.false_alarms:.1%}, threshold {model.threshold():.1f}."
    )
    say("")
    say("clip  the pump is    Stapes  Opus 6k  score  verdict")
    chart = Chart(model)
    sounds = (
        np.zeros(_SECONDS * RATE) if wear is None else Pump(bearing_wear=wear).record(_SECONDS, random)
        for wear in _STORY
    )
    story = zip(_STORY, *_packets_through_file(sounds, "digest:51", "opus:6000"), strict=True)
    for number, (wear, packet, opus) in enumerate(story, 1):
        verdict = model.check(packet)
        truth = "switched off" if wear is None else f"{wear:.0%} worn" if wear else "healthy"
        score = "" if verdict.state == "silent" else f"{verdict.score:.1f}"
        say(f"{number:4}  {truth:13} {len(packet):5} B {len(opus):6,} B {score:>6}  {verdict}")
        chart.add(f"number {number}", verdict)
    chart.save(output, "A simulated pump whose bearing wears out, from 51 bytes a clip")
    say("")
    say(f"Wrote {output}.")


def _packets_through_file(sounds: Iterable["Floats"], *specs: str) -> list[list[bytes]]:
    """Write the sounds to one WAV file, and encode that with each codec, as `stapes encode` would."""
    import wave
    from tempfile import TemporaryDirectory

    from stapes.codecs.files.records import records_of
    from stapes.codecs.registry import make_codec
    from stapes.signal.simulate import RATE

    with TemporaryDirectory(prefix="stapes-demo-") as folder:
        path = Path(folder, "pump.wav")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            for sound in sounds:
                file.writeframes((32_767 * sound.clip(-1, 1)).round().astype("int16").tobytes())
        return [[record.packet for record in records_of(path, make_codec(spec), _SECONDS)] for spec in specs]
