"""The notice: a change that is shown, and calls nobody."""

from msgspec import Struct

from stapes.tasks.monitor.readings import Event
from stapes.tasks.monitor.sound.review import Review
from stapes.tasks.monitor.sound.wording import harmless_causes
from stapes.util.units import DAY

NOISE, PENDING = "noise", "pending"

_LEAST_CLIPS = 24


class Notices(Struct, omit_defaults=True):
    kind: str = ""
    text: str = ""
    """Empty if there is none."""
    until: float = 0.0
    clips: int = 0
    """It lapses once that time and this many more running clips have passed."""
    named: list[str] = []
    """The harmless causes that people have been shown, and that still hold."""

    def post(self, kind: str, text: str, until: float) -> list[Event]:
        is_new = kind != self.kind
        self.kind, self.text, self.until, self.clips = kind, text, until, _LEAST_CLIPS
        return [Event("notice", text)] if is_new else []

    def post_noise(self, time: float) -> list[Event]:
        return self.post(NOISE, "passing noise", time)

    def explain(self, found: Review, time: float, is_sudden: bool) -> list[Event]:
        causes = harmless_causes(found, is_sudden)
        kind, text = ", ".join(causes), ", ".join(causes.values())
        if causes and (is_sudden or not set(causes) <= set(self.named)):
            self.named = sorted({*self.named, *causes})
            return self.post(kind, text, time + DAY)
        if causes and kind == self.kind:
            self.text = text
        elif not causes and found.is_explained and abs(found.fit.gain) < 1 and found.fit.speed == 1:
            self.named = []
        return []

    def count(self, time: float) -> None:
        """Count in a clip of the running machine."""
        if self.text:
            self.clips = max(0, self.clips - 1)
            if not self.clips and time >= self.until:
                self.clear()

    def clear(self) -> None:
        self.kind, self.text, self.until, self.clips = "", "", 0.0, 0
