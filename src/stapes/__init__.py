"""Audio coding for machines.

packet = stapes.encode(samples, rate, max_bytes=51)
model = stapes.learn(healthy_packets)
print(model.check(packet))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stapes.errors import (
    AudioError,
    MissingDependencyError,
    ModelError,
    OutputError,
    PacketError,
    RungError,
    SettingError,
    StapesError,
)

if TYPE_CHECKING:
    from stapes.api import (
        decode,
        encode,
        encode_file,
        learn,
        listen,
        load,
        read_clips,
        read_records,
        write_records,
    )
    from stapes.codecs.container import Record
    from stapes.signal.reading import Clip
    from stapes.signal.rungs import Digest, Spectrogram, Tags, Waveform
    from stapes.tasks.classify.model import Classifier, Naming
    from stapes.tasks.detect.model import Model
    from stapes.tasks.detect.verdict import Verdict
    from stapes.tasks.diagnose import Bearing, Machine
    from stapes.tasks.listen import SoundReport
    from stapes.tasks.monitor import Alarm, Monitor, Reading, Severity

__all__ = [
    "Alarm",
    "AudioError",
    "Bearing",
    "Classifier",
    "Clip",
    "Digest",
    "Machine",
    "MissingDependencyError",
    "Model",
    "ModelError",
    "Monitor",
    "Naming",
    "OutputError",
    "PacketError",
    "Reading",
    "Record",
    "RungError",
    "SettingError",
    "Severity",
    "SoundReport",
    "Spectrogram",
    "StapesError",
    "Tags",
    "Verdict",
    "Waveform",
    "decode",
    "encode",
    "encode_file",
    "learn",
    "listen",
    "load",
    "read_clips",
    "read_records",
    "write_records",
]

# These load on first use, so that `import stapes` costs next to nothing.
_HOMES = {
    **dict.fromkeys(["decode", "encode", "learn", "listen", "load"], "stapes.api"),
    **dict.fromkeys(["encode_file", "read_clips", "read_records", "write_records"], "stapes.api"),
    "Clip": "stapes.signal.reading",
    "Record": "stapes.codecs.container",
    **dict.fromkeys(["Digest", "Spectrogram", "Tags", "Waveform"], "stapes.signal.rungs"),
    "Model": "stapes.tasks.detect.model",
    "Verdict": "stapes.tasks.detect.verdict",
    **dict.fromkeys(["Bearing", "Machine"], "stapes.tasks.diagnose"),
    **dict.fromkeys(["Alarm", "Monitor", "Reading", "Severity"], "stapes.tasks.monitor"),
    **dict.fromkeys(["Classifier", "Naming"], "stapes.tasks.classify.model"),
    "SoundReport": "stapes.tasks.listen",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stapes' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return __all__
