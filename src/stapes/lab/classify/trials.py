"""From networks and codecs to each test clip's scores, with every cell computed once."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stapes.archive import Archive
from stapes.lab.classify.dataset import Dataset
from stapes.lab.classify.decode_cache import DecodeCache
from stapes.lab.classify.jobs import Learning, Scoring
from stapes.lab.classify.results import Trial
from stapes.lab.harness.cache_keys import code_key, key_of
from stapes.lab.harness.codec_under_test import CodecUnderTest, make_pathways
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.result_cache import CachedJob, run_cells
from stapes.lab.harness.runner import Failure
from stapes.nn.training import Training
from stapes.tasks.classify.base import Network, mean_opinion, training_shares
from stapes.tasks.classify.datasets.discovery import Report

Pair = tuple[Network, CodecUnderTest]
Lessons = Mapping[CodecUnderTest, Sequence[CodecUnderTest]]
_Place = tuple[Network, CodecUnderTest, str]  # The last is the test fold.


def training_codecs_for(pathway: CodecUnderTest, pool: Sequence[CodecUnderTest]) -> list[CodecUnderTest]:
    """What the network for `pathway` learns from, each as often as it is to be heard."""
    shares = training_shares(pathway.spec)
    if len(shares) > 1:
        return [each for each in make_pathways(list(shares)) for _ in range(shares[each.spec])]
    settings = {each.spec: each for each in (pathway, *pool) if each.name == pathway.name}
    return [settings[spec] for spec in sorted(settings)]


def run_trials(
    dataset: Dataset,
    tested: Dataset,
    pairs: Sequence[Pair],
    lessons: Lessons,
    cache: PacketCache,
    training: Training,
    jobs: int | None,
    fail: Report,
) -> list[Trial]:
    """An ensemble has no cells of its own: it takes its members' scores."""
    folds = tested.fold_names
    taught = {fold: dataset.within([each for each in dataset.fold_names if each != fold]) for fold in folds}
    lessons = _coded(lessons, dataset if len(folds) > 1 else taught[folds[0]], tested, cache, jobs, fail)
    pairs = [(network, pathway) for network, pathway in pairs if pathway in lessons]
    hearings = {
        member: DecodeCache(_anywhere(member), code_key(type(member)), cache)
        for network, _ in pairs
        for member in network.members
    }
    keys = {member: _source_key(member.source) for member in hearings}

    def done(cells: Mapping[_Place, CachedJob]) -> Iterator[tuple[_Place, Archive]]:
        results = run_cells({cell.key: cell for cell in cells.values()}.values(), cache.folder, jobs)
        for (member, pathway, fold), cell in cells.items():
            if isinstance(result := results[cell.key], Failure):
                fail(f"{member.name}, {pathway.typed}, fold {fold}: {result.message}")
            else:
                yield (member, pathway, fold), result

    learning = {
        (member, pathway, fold): Learning(
            hearings[member], lessons[pathway], some.clips, some.classes, len(dataset.labels), training
        ).cell(keys[member])
        for network, pathway in pairs
        for member in network.members
        for fold, some in taught.items()
    }
    scoring = {
        (member, pathway, fold): Scoring(
            hearings[member], learned, pathway, tested.within([fold]).clips
        ).cell()
        for (member, pathway, fold), learned in done(learning)
    }
    shape = (len(tested.clips), len(dataset.labels))
    logits = {(member, pathway): np.full(shape, np.nan) for member, pathway, _ in learning}
    for (member, pathway, fold), scored in done(scoring):
        logits[member, pathway][np.array(tested.folds) == fold] = scored.arrays["logits"]

    trials = []
    for network, pathway in pairs:
        opinions = np.array([logits[member, pathway] for member in network.members])
        if not np.isnan(opinions).any():
            learned_from = list(dict.fromkeys(each.spec for each in lessons[pathway]))
            cost = cache.cost(pathway, tested.clips)
            trials.append(Trial(network.name, pathway, learned_from, cost, mean_opinion(opinions)))
    return trials


def _coded(
    lessons: Lessons, taught: Dataset, tested: Dataset, cache: PacketCache, jobs: int | None, fail: Report
) -> Lessons:
    """Fill the cache, and keep the pathways that have all their packets."""
    uncoded = cache.fill((each for some in lessons.values() for each in some), taught.clips, jobs)
    uncoded |= cache.fill(lessons, tested.clips, jobs)
    whole = {}
    for pathway, lesson in lessons.items():
        if lost := [(clip, why) for (each, clip), why in uncoded.items() if each in (pathway, *lesson)]:
            fail(f"{pathway.typed}: cannot code every clip, such as {lost[0][0].path}: {lost[0][1].message}")
        else:
            whole[pathway] = lesson
    return whole


def _anywhere(network: Network) -> Network:
    """With its folder's full path, since a worker may have another working folder."""
    source = network.source
    if not source or not Path(source).is_dir():
        return network
    return replace(network, name=f"{network.name.removesuffix(source)}{Path(source).resolve()}")


def _source_key(source: str) -> str:
    """A folder counts by its files' content, so that new weights in an old place are not mistaken."""
    if not source or not Path(source).is_dir():
        return source
    digests = {}
    for path in filter(Path.is_file, Path(source).iterdir()):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return key_of(digests)
