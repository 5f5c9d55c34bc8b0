"""What a learned codec trains on: a bounded sample of a folder's recordings."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from stapes.errors import AudioError, StapesError
from stapes.signal.reading import ReadOptions, read_clips
from stapes.signal.rungs import Waveform
from stapes.util.arrays import Floats
from stapes.util.progress import track

_TEST_FOLDER = re.compile(r"(source_|target_)?test", re.IGNORECASE)


def is_held_out(path: Path, folder: Path) -> bool:
    """Whether a file lies in a test folder of the DCASE layouts, somewhere below `folder`."""
    return any(_TEST_FOLDER.fullmatch(name) for name in path.relative_to(folder).parent.parts)


def sample_clips(
    prepare: Callable[[Waveform], Floats | None],
    paths: Sequence[Path],
    seconds: float,
    seed: int,
    on_error: Callable[[StapesError], None],
    on_use: Callable[[Path], None] = lambda path: None,
    channel: int | None = None,
) -> list[Floats]:
    """What `prepare` makes of about `seconds` of sound at most. A clip that it gives None for is left out.

    Files are taken in random order, each from its start and for no more than its share.
    """
    prepared: list[Floats] = []
    left = seconds
    for done, index in enumerate(track(np.random.default_rng(seed).permutation(len(paths)), "Reading")):
        kept_for_others = left - left / (len(paths) - done)
        before = len(prepared)
        try:
            for clip in read_clips(paths[index], options=ReadOptions(channel, pad=True)):
                if (example := prepare(clip.sound)) is not None:
                    prepared.append(example)
                    if (left := left - clip.sound.seconds) <= kept_for_others:
                        break
        except AudioError as error:
            on_error(error)
        if len(prepared) > before:
            on_use(paths[index])
        if left <= 0:
            break
    return prepared
