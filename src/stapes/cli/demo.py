"""`stapes demo`: the whole path on a simulated pump, with no data, network or PyTorch."""

from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.output import say
from stapes.progress import track

_SECONDS = 10
_HEALTHY_CLIPS = 60
# What happens to the pump, clip by clip: its bearing's wear, or None when it is switched off.
_STORY = (0, 0, 0, 0, 0, 0, 0.2, 0.3, 0.45, 0.6, 0.8, 1, None)


def demo(
    output: Annotated[
        Path, typer.Option("-o", "--out", metavar="FILE", help="The picture to write: .png, .svg or .pdf.")
    ] = Path("stapes-demo.png"),
) -> None:
    """Watch a simulated pump wear out, from 51 bytes a clip."""
    import numpy as np

    from stapes.api import encode, learn
    from stapes.signal.simulate import RATE, Pump
    from stapes.tasks.detect.chart import Chart

    Chart.check_suffix(output)
    random = np.random.default_rng(0)
    say(f"A simulated pump, heard in clips of {_SECONDS} s ({2 * _SECONDS * RATE:,} bytes each as PCM).")
    healthy = [
        encode(Pump().record(_SECONDS, random), RATE) for _ in track(range(_HEALTHY_CLIPS), "Encoding")
    ]
    model = learn(healthy)
    say(
        f"Learned from {len(healthy)} healthy packets, {sum(map(len, healthy)):,} bytes in all. "
        f"False-alarm rate {model.false_alarms:.1%}, threshold {model.threshold():.1f}."
    )
    say("")
    say("clip  the pump is    Stapes  Opus 6k  score  verdict")
    chart = Chart(model)
    for number, wear in enumerate(_STORY, 1):
        sound = (
            np.zeros(_SECONDS * RATE) if wear is None else Pump(bearing_wear=wear).record(_SECONDS, random)
        )
        packet, opus = encode(sound, RATE), encode(sound, RATE, "opus:6000")
        verdict = model.check(packet)
        truth = "switched off" if wear is None else f"{wear:.0%} worn" if wear else "healthy"
        score = "" if verdict.state == "silent" else f"{verdict.score:.1f}"
        say(f"{number:4}  {truth:13} {len(packet):5} B {len(opus):6,} B {score:>6}  {verdict}")
        chart.add(f"number {number}", verdict)
    chart.save(output, "A simulated pump whose bearing wears out, from 51 bytes a clip")
    say("")
    say(f"Wrote {output}.")
