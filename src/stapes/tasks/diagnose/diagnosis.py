"""From recent clips to the part that they agree on."""

from collections import Counter
from collections.abc import Sequence

from stapes.signal.rungs import Digest
from stapes.tasks.diagnose.evidence import Diagnosis, HealthyClips
from stapes.tasks.diagnose.impacts import knocking_part
from stapes.tasks.diagnose.machine import Machine
from stapes.tasks.diagnose.tones import humming_part

_LEAST_SHARE = 0.25  # Of the recent clips: a fault may come and go.
_MAJORITY = 2 / 3  # Of the clips that name any part.


def diagnose(machine: Machine, recent: Sequence[Digest], healthy: HealthyClips) -> Diagnosis | None:
    """The faulty part, with the evidence of the last clip that shows it.

    `recent` are one or more clips of the running machine, in time order. The result is None where the
    evidence is weak, is divided, or was there in the `healthy` clips too.
    """
    if not healthy:
        return None
    recent = list(recent)
    found = [knocking_part(machine, clip.impacts, healthy) for clip in recent]
    # A knocking bearing shakes the whole machine, so tones count only where nothing knocks.
    if not any(found):
        found = [humming_part(machine, clip, healthy) for clip in recent]
    votes = Counter(each.part for each in found if each)
    for part, count in votes.most_common(1):
        if count >= _LEAST_SHARE * len(recent) and count >= _MAJORITY * votes.total():
            evidence = next(each.evidence for each in reversed(found) if each and each.part == part)
            share = f" (in {count} of the last {len(recent)} clips)" if len(recent) > 1 else ""
            return Diagnosis(part, evidence + share)
    return None
