"""Lives and stories as packets, each with the clips in which a warning would be false."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stapes.codecs.base import Codec
from stapes.errors import AudioError, SettingError
from stapes.lab.lives.stories import EVERY_SECONDS, RATE, Plant, stories
from stapes.signal.reading import AUDIO_SUFFIXES, check_clip_seconds, read_clips, read_whole
from stapes.signal.reading.folders import find_files
from stapes.tasks.diagnose import Machine
from stapes.util.arrays import Floats
from stapes.util.sheets import decoded, find_sheet, heading

INDEX = "lives.csv"
_COLUMNS = ("file", "clip_seconds", "every_seconds", "healthy_clips")
_DEPTH = 2


@dataclass(frozen=True)
class Case:
    name: str
    kind: Literal["life", "harmless story", "fault story"]
    """Stories are simulated."""
    packets: list[bytes]
    every: float
    """Seconds from one clip to the next."""
    healthy_clips: int
    """So many at the start are healthy."""
    machine: Machine | None = None


@dataclass(frozen=True)
class Life:
    path: Path
    clip_seconds: float
    every: float
    healthy_clips: int

    @property
    def name(self) -> str:
        return self.path.stem

    def cases(self, codec: Codec, machine: Machine | None, seed: int) -> Iterator[Case]:
        packets = [codec.encode(clip.sound) for clip in read_clips(self.path, self.clip_seconds)]
        yield Case(self.name, "life", packets, self.every, self.healthy_clips, machine)


@dataclass(frozen=True)
class StoryMachine:
    """A folder with `train`, and with `normal` and `anomaly` clips in `test`."""

    folder: Path
    speech: Path | None

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def cases(self, codec: Codec, machine: Machine | None, seed: int) -> Iterator[Case]:
        test = find_files(self.folder / "test", AUDIO_SUFFIXES)
        faulty = [path for path in test if "anomaly" in path.name.lower()]
        paths = {
            "train": find_files(self.folder / "train", AUDIO_SUFFIXES)[:100],
            "healthy": [path for path in test if "normal" in path.name.lower() and path not in faulty],
            # The last word of a name is often the kind of fault, and one kind should last a while.
            "faulty": sorted(faulty, key=lambda path: path.stem.rpartition("_")[2]),
        }
        if missing := [source for source, found in paths.items() if not found]:
            raise AudioError(f"{self.folder} has no {missing[0]} clips")
        voices = _sounds(find_files(self.speech, AUDIO_SUFFIXES)) if self.speech else []
        plant = Plant({source: _sounds(found[:400]) for source, found in paths.items()}, voices, seed)
        for story in filter(plant.can_play, stories(len(paths["train"]))):
            yield Case(
                f"{self.name}: {story.name}",
                "fault story" if story.faulty else "harmless story",
                [codec.encode(sound) for sound in plant.play(story)],
                EVERY_SECONDS,
                sum(scene.clips for scene in story.before),
            )


def find_sources(folders: Sequence[Path], speech: Path | None = None) -> list[Life | StoryMachine]:
    """The lives and machines in these folders, or up to two folders down."""
    sources: list[Life | StoryMachine] = []
    for given in folders:
        below = sorted(path for depth in range(1, _DEPTH + 1) for path in given.glob("/".join("*" * depth)))
        found = len(sources)
        for folder in filter(Path.is_dir, [given, *below]):
            if (folder / INDEX).is_file():
                sources += _lives(folder / INDEX)
            elif (folder / "train").is_dir() and (folder / "test").is_dir():
                sources.append(StoryMachine(folder, speech))
        if len(sources) == found:
            raise SettingError(f"{given} holds no {INDEX}, and no machine with train and test folders")
    return list(dict.fromkeys(sources))


def cases(data: Path, codec: Codec, machine: Machine | None = None, seed: int = 0) -> Iterator[Case]:
    """All that a folder holds, with the talk of its folder `speech`. `machine` is that of the lives."""
    speech = data / "speech"
    for source in find_sources([data], speech if speech.is_dir() else None):
        yield from source.cases(codec, machine, seed)


def _sounds(paths: Sequence[Path]) -> list[Floats]:
    return [read_whole(path).resampled(RATE).samples for path in paths]


def _columns(header: Sequence[str]) -> dict[str, int]:
    found = {heading(cell): at for at, cell in enumerate(header)}
    columns = {column: found[heading(column)] for column in _COLUMNS if heading(column) in found}
    return columns if len(columns) == len(_COLUMNS) else {}


def _lives(index: Path) -> list[Life]:
    needs = f"{index} needs the columns {', '.join(_COLUMNS)}"
    if (sheet := find_sheet(decoded(index.read_bytes(), str(index)), str(index), _columns)) is None:
        raise SettingError(needs)
    lives = []
    for row in sheet.rows:
        name, *numbers = sheet.values(row).values()
        try:
            seconds, every, healthy = (float(number.replace(",", ".")) for number in numbers)
            if not (name and 0 < every < 1e9 and healthy >= 0 and healthy.is_integer()):
                raise ValueError(row)
        except ValueError:
            raise SettingError(f"{needs}, and line {row.line} lacks a name or a valid number") from None
        lives.append(Life(index.parent / name, check_clip_seconds(seconds), every, int(healthy)))
    return lives
