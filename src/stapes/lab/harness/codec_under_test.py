"""The codecs that a bench compares, checked before any long work and in a form that travels to workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.provenance import learned_count
from stapes.codecs.registry import DEFAULT_SPEC, codec_class, make_codec, spec_options, split_spec
from stapes.errors import MissingDependencyError, ModelError, SettingError
from stapes.lab.harness.cache_keys import code_key, key_of
from stapes.lab.harness.runner import Failure
from stapes.signal.rungs import Waveform


@dataclass(frozen=True)
class CodecUnderTest:
    typed: str
    """The spec as the user gave it."""
    spec: str
    description: str
    weights: Path | None
    key: str
    """Stands for the codec's name, version, value, weights and source code."""

    @property
    def name(self) -> str:
        return split_spec(self.spec)[0]

    @property
    def codec(self) -> Codec:
        """One instance a process."""
        return _opened(self)


def make_candidates(specs: Sequence[str], weights: Sequence[Path] = ()) -> list[CodecUnderTest]:
    """Hand each weights file to the codecs of its kind, and try each codec on a moment of noise."""
    if not specs:
        raise SettingError("name at least one codec with --codec")
    archives: dict[str, tuple[Path, Archive]] = {}
    for path in dict.fromkeys(path.resolve() for path in weights):
        archive = Archive.load(path)
        if archive.kind in archives:
            raise SettingError(f"{archives[archive.kind][0]} and {path} both hold {archive.kind} weights")
        archives[archive.kind] = path, archive
    learned = {name for name, _ in map(split_spec, specs) if _loaded(name).learned}
    for kind, (path, _) in archives.items():
        if kind not in learned:
            raise SettingError(f"{path} is of kind {kind!r}, and no --codec takes such weights")

    candidates = []
    for typed in dict.fromkeys(specs):
        file, trained = archives.get(split_spec(typed)[0], (None, None))
        codec = make_codec(typed, trained)
        candidates.append(CodecUnderTest(typed, codec.spec, codec.description, file, _key(codec)))
    for candidate in {candidate.name: candidate for candidate in candidates}.values():
        _probe(candidate)
    return candidates


def choose_reference(candidates: Sequence[CodecUnderTest], spec: str | None) -> CodecUnderTest:
    """What the others are compared with: the one named, else the default codec, else the first."""
    name, value = split_spec(spec or DEFAULT_SPEC)
    setting = _loaded(name).setting if spec else None
    wanted = (name, setting.default if setting and value is None else value)
    options = set(spec_options(spec or DEFAULT_SPEC))
    for candidate in candidates:
        spellings = (set(spec_options(each)) for each in (candidate.spec, candidate.typed))
        if split_spec(candidate.spec) == wanted and options in spellings:
            return candidate
    if spec:
        raise SettingError(f"the reference {spec!r} must also be given as a --codec")
    return candidates[0]


def tell_of_learned_files(
    candidates: Sequence[CodecUnderTest], scored: Sequence[Path], notice: Callable[[str], None]
) -> None:
    for name, weights in {candidate.name: candidate.codec.weights for candidate in candidates}.items():
        if weights and (count := learned_count(weights, scored)):
            notice(f"{name}'s rows are no clean test: its weights learned from {count} of the scored files")


def _loaded(name: str) -> type[Codec]:
    try:
        return codec_class(name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise SettingError(f"the {name} codec cannot be loaded: {Failure.of(error).message}") from error


def _probe(candidate: CodecUnderTest) -> None:
    noise = np.random.default_rng(0).normal(0, 0.05, 32_000)
    try:
        candidate.codec.decode(candidate.codec.encode(Waveform.from_samples(noise, 16_000)))
    except (MissingDependencyError, ModelError, SettingError):
        raise
    except Exception:  # It may still cope with the real clips. If not, only its own rows are lost.
        return


def _key(codec: Codec) -> str:
    return key_of(
        codec.name, codec.version, codec.value, codec.description, codec.fingerprint, code_key(type(codec))
    )


@lru_cache(maxsize=4)
def _opened(candidate: CodecUnderTest) -> Codec:
    codec = make_codec(candidate.spec, Archive.load(candidate.weights) if candidate.weights else None)
    if _key(codec) != candidate.key:
        raise SettingError(
            "the codec or its weights changed during the run, or differ on a worker: run again"
        )
    return codec
