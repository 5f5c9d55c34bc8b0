"""Where `encode` writes each input, so that no output replaces another or an input."""

import os
from collections.abc import Sequence
from pathlib import Path

from stapes.cli.common.batch import Batch, Source
from stapes.cli.common.overwriting import check_replaceable
from stapes.codecs.container import SUFFIX
from stapes.codecs.files.records import is_stapes_file
from stapes.errors import SettingError
from stapes.signal.reading import AUDIO_SUFFIXES

# The os.path tests answer "no" where permission is lacking, and those of pathlib raise.
# ruff: noqa: PTH100, PTH110, PTH112


def plan_targets(
    batch: Batch, inputs: Sequence[Path], out: str, weights: Path | None
) -> list[tuple[Source, Path]]:
    """Each input file with its output. A plan that would lose a file is refused before any is written."""
    if not out:
        raise SettingError("-o needs the name of a folder or a file")
    target = Path(out)
    single = len(inputs) == 1 and not os.path.isdir(inputs[0])
    if _names_a_file(out, single):
        if not single:
            raise SettingError(
                f"-o must name a folder where the input is a folder or several files, not {out}"
            )
        if target.suffix.lower() in AUDIO_SUFFIXES:
            raise SettingError(f"-o {out} names a recording: encode writes {SUFFIX} files")
        plan = [(source, target) for source in batch.find(inputs)]
    else:
        sources = _without_earlier_outputs(batch.find(inputs), inputs, target)
        plan = [(source, target / _coded(source.name)) for source in _named_apart(sources)]

    kept = {os.path.realpath(path) for path in [*(source.path for source, _ in plan), weights] if path}
    for _, path in plan:
        if os.path.realpath(path) in kept:
            raise SettingError(f"the output {path} would replace an input: choose another -o")
        check_replaceable(path, f"a {SUFFIX} file", is_stapes_file)
    return plan


def _names_a_file(out: str, single: bool) -> bool:
    if out.endswith(("/", os.sep)) or os.path.isdir(out):
        return False
    suffix = Path(out).suffix.lower()
    return os.path.exists(out) or suffix == SUFFIX or (single and bool(suffix))


def _without_earlier_outputs(sources: list[Source], inputs: Sequence[Path], out: Path) -> list[Source]:
    """Leave out what an earlier run wrote, when the output folder is an input folder or lies in one."""
    real_out = Path(os.path.realpath(out))
    given = set(inputs)
    recordings = [source for source in sources if not _is_coded(source.path)]
    outputs = {os.path.realpath(out / _coded(source.name)) for source in _named_apart(recordings)}

    def is_earlier_output(source: Source) -> bool:
        if source.path in given or not _is_coded(source.path):
            return False
        folder = Path(os.path.realpath(source.path.parents[len(source.name.parts) - 1]))
        real = Path(os.path.realpath(source.path))
        return str(real) in outputs or (folder in real_out.parents and real_out in real.parents)

    return [source for source in sources if not is_earlier_output(source)]


def _named_apart(sources: list[Source]) -> list[Source]:
    """If two outputs would share a name, all keep their folders from the point where their paths part."""
    if len({str(_coded(source.name)).casefold() for source in sources}) < len(sources):
        paths = [Path(os.path.abspath(source.path)) for source in sources]
        shared = os.path.commonpath([path.parent for path in paths])
        sources = [Source(s.path, path.relative_to(shared)) for s, path in zip(sources, paths, strict=True)]
    claimed: dict[Path, Path] = {}
    for source in sources:
        name = _coded(source.name)
        if claimed.setdefault(name, source.path) != source.path:
            raise SettingError(f"{claimed[name]} and {source.path} would both become {name}: give only one")
    return sources


def _is_coded(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def _coded(name: Path) -> Path:
    return name if _is_coded(name) else name.with_name(name.name + SUFFIX)
