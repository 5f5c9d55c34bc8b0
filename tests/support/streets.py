"""Tags packets of exact levels, and a sensor that sends them at chosen times."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from stapes.codecs.container import Record, to_bytes
from stapes.codecs.header import header
from stapes.codecs.tags import TagsCodec, packet
from stapes.codecs.tags.audioset import CLASSES
from stapes.codecs.tags.codec import quantised
from stapes.server.ingest import store
from stapes.signal.levels import Levels
from support.serving import Machine

CALIBRATION = 120
_INDEX = {each.label: index for index, each in enumerate(CLASSES)}


def tags(spl, label="Car", seconds=10, second=None):
    """Its LAFmax is 5 dB above `spl`, and its LA90 3 dB below."""
    probabilities, laeq = np.zeros(len(CLASSES)), spl - CALIBRATION
    probabilities[_INDEX[label]] = 0.88
    if second:
        probabilities[_INDEX[second]] = 0.5
    fields = quantised(seconds, Levels(laeq, laeq + 5, laeq - 3), probabilities, 7)
    return header("tags", TagsCodec.version) + packet.write_body(fields, 31, lambda: [packet.NO_BAND] * 28)


def at(text, zone="UTC"):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp())


class Street(Machine):
    def __init__(self, database, name="street", **settings):
        super().__init__(database, name, **{"calibration": CALIBRATION, "zone": "UTC", **settings})

    def hear(self, clips, stream=1, place=None):
        """Each is a time, and then the arguments of `tags`."""
        records = []
        for time, *sound in clips:
            self.sent += 1
            made = tags(*sound)
            records.append(Record(made, stream, self.sent, time, 0, TagsCodec.seconds(made[1:])))
        store.take_packets(self.database, self.id, to_bytes(records), place)
        self.scorer.drain()
        return self
