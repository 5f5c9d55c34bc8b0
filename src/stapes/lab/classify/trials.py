"""From networks and codecs to each test clip's scores, with every job computed once."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from stapes.archive import Archive
from stapes.lab.classify.dataset import Dataset
from stapes.lab.classify.decode_cache import DecodeCache
from stapes.lab.classify.jobs import Learning, Scoring
from stapes.lab.classify.results import ClassificationTrial
from stapes.lab.harness.cache_keys import code_key, key_of
from stapes.lab.harness.codec_under_test import CodecUnderTest, make_candidates
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.result_cache import CachedJob, run_cached
from stapes.lab.harness.runner import Failure
from stapes.nn.training import Training
from stapes.tasks.classify.base import Network, mean_opinion, training_shares
from stapes.tasks.classify.datasets.discovery import Report

Pair = tuple[Network, CodecUnderTest]
TrainingCodecs = Mapping[CodecUnderTest, Sequence[CodecUnderTest]]
_Place = tuple[Network, CodecUnderTest, str]  # The last is the test fold.


def training_codecs_for(candidate: CodecUnderTest, pool: Sequence[CodecUnderTest]) -> list[CodecUnderTest]:
    """What the network for `candidate` learns from, each as often as it is to be heard."""
    shares = training_shares(candidate.spec)
    if len(shares) > 1:
        return [each for each in make_candidates(list(shares)) for _ in range(shares[each.spec])]
    settings = {each.spec: each for each in (candidate, *pool) if each.name == candidate.name}
    return [settings[spec] for spec in sorted(settings)]


def run_trials(
    dataset: Dataset,
    tested: Dataset,
    pairs: Sequence[Pair],
    training_codecs: TrainingCodecs,
    cache: PacketCache,
    training: Training,
    jobs: int | None,
    fail: Report,
) -> list[ClassificationTrial]:
    """An ensemble has no jobs of its own: it takes its members' scores."""
    folds = tested.fold_names
    training_set = {
        fold: dataset.within([each for each in dataset.fold_names if each != fold]) for fold in folds
    }
    training_codecs = _coded(
        training_codecs, dataset if len(folds) > 1 else training_set[folds[0]], tested, cache, jobs, fail
    )
    pairs = [(network, candidate) for network, candidate in pairs if candidate in training_codecs]
    decode_caches = {
        member: DecodeCache(_anywhere(member), code_key(type(member)), cache)
        for network, _ in pairs
        for member in network.members
    }
    keys = {member: _source_key(member.source) for member in decode_caches}

    def done(cached_jobs: Mapping[_Place, CachedJob]) -> Iterator[tuple[_Place, Archive]]:
        results = run_cached({job.key: job for job in cached_jobs.values()}.values(), cache.folder, jobs)
        for (member, candidate, fold), job in cached_jobs.items():
            if isinstance(result := results[job.key], Failure):
                fail(f"{member.name}, {candidate.typed}, fold {fold}: {result.message}")
            else:
                yield (member, candidate, fold), result

    learning = {
        (member, candidate, fold): Learning(
            decode_caches[member],
            training_codecs[candidate],
            some.clips,
            some.classes,
            len(dataset.labels),
            training,
        ).job(keys[member])
        for network, candidate in pairs
        for member in network.members
        for fold, some in training_set.items()
    }
    scoring = {
        (member, candidate, fold): Scoring(
            decode_caches[member], learned, candidate, tested.within([fold]).clips
        ).job()
        for (member, candidate, fold), learned in done(learning)
    }
    shape = (len(tested.clips), len(dataset.labels))
    logits = {(member, candidate): np.full(shape, np.nan) for member, candidate, _ in learning}
    for (member, candidate, fold), scored in done(scoring):
        logits[member, candidate][np.array(tested.folds) == fold] = scored.arrays["logits"]

    trials = []
    for network, candidate in pairs:
        opinions = np.array([logits[member, candidate] for member in network.members])
        if not np.isnan(opinions).any():
            learned_from = list(dict.fromkeys(each.spec for each in training_codecs[candidate]))
            cost = cache.cost(candidate, tested.clips)
            trials.append(
                ClassificationTrial(network.name, candidate, learned_from, cost, mean_opinion(opinions))
            )
    return trials


def _coded(
    training_codecs: TrainingCodecs,
    training_set: Dataset,
    tested: Dataset,
    cache: PacketCache,
    jobs: int | None,
    fail: Report,
) -> TrainingCodecs:
    """Fill the cache, and keep the candidates that have all their packets."""
    uncoded = cache.fill(
        (each for some in training_codecs.values() for each in some), training_set.clips, jobs
    )
    uncoded |= cache.fill(training_codecs, tested.clips, jobs)
    whole = {}
    for candidate, heard_codecs in training_codecs.items():
        if lost := [
            (clip, why) for (each, clip), why in uncoded.items() if each in (candidate, *heard_codecs)
        ]:
            fail(
                f"{candidate.typed}: cannot code every clip, such as {lost[0][0].path}: {lost[0][1].message}"
            )
        else:
            whole[candidate] = heard_codecs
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
