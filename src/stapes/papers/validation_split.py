"""The healthy clips that a neural detector is not fitted on: the last quarter of each half of the recording.

Neighbouring clips are alike, so clips held out at random would promise too few false alarms. With a
block in each half, a condition that began midway is both learned and validated.
"""

from collections.abc import Sequence
from typing import TypeVar

from stapes.errors import ModelError

Clip = TypeVar("Clip")

FEWEST_CLIPS = 8
_ALWAYS_FITTED = 64  # The last one in so many: a DCASE training set ends with its 1% of the target domain.


def validation_count(clips: int) -> int:
    return 2 * max(2, clips // 8)


def split_in_time(clips: Sequence[Clip], detector: str) -> tuple[list[Clip], list[Clip]]:
    """The clips to fit on, and those to validate on."""
    if len(clips) < FEWEST_CLIPS:
        raise ModelError(
            f"the {detector} detector needs at least {FEWEST_CLIPS} healthy clips, not {len(clips)}"
        )
    block, middle = validation_count(len(clips)) // 2, len(clips) // 2
    end = len(clips) - len(clips) // _ALWAYS_FITTED
    return (
        [*clips[: middle - block], *clips[middle : end - block], *clips[end:]],
        [*clips[middle - block : middle], *clips[end - block : end]],
    )
