"""From a detector's scores to decisions, and from those to a dataset's measures."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stapes.archive import Archive
from stapes.lab.detect.datasets import Dataset, Section
from stapes.lab.detect.layouts import DOMAINS
from stapes.lab.detect.metrics import areas, harmonic_mean
from stapes.lab.reporting.bootstrap import resample_weights, with_interval
from stapes.lab.reporting.tables import Row
from stapes.tasks.detect.base import Detector
from stapes.tasks.detect.fusion import CrossFit, cross_fit
from stapes.tasks.detect.threshold import default_rate, threshold
from stapes.util.arrays import Bools, Floats

FALSE_ALARM_RATE = 0.05


@dataclass(frozen=True, eq=False)
class Verdicts:
    """On one section's test clips."""

    score: Floats
    flagged: Bools
    rule: str = ""
    """How the threshold was chosen."""
    tuned: CrossFit | None = None
    """The paper's own protocol, which takes labels. Clips without one have no part in it, and stay at 0."""


@dataclass(frozen=True, eq=False)
class Measures:
    columns: dict[str, Any] = field(default_factory=dict)
    sections: list[Row] = field(default_factory=list)
    auc: Floats | None = None
    """Of each resample. Equal seeds draw equal resamples of a dataset."""
    dcase_terms: list[Floats] = field(default_factory=list)
    """What the DCASE score is the harmonic mean of, in each resample."""


def at_threshold(score: Floats, held_out: Floats) -> Verdicts:
    rate = max(FALSE_ALARM_RATE, default_rate(len(held_out)))
    return Verdicts(score, score > threshold(held_out, rate), f"held-out healthy clips, {rate:.1%}")


def decide(section: Section, detector: type[Detector[Any]], result: Archive, seed: int) -> Verdicts:
    """Scores and decisions owe nothing to test labels. Only `tuned` does, and never to a clip's own."""
    verdicts = at_threshold(result.arrays["score"], result.arrays["held_out"])
    if detector.fused_terms is None or min(section.healthy.sum(), section.faulty.sum()) < 2:
        return verdicts
    labelled = section.healthy | section.faulty
    error, distance = (result.arrays[f"part.{term}"][labelled] for term in detector.fused_terms)
    fit = cross_fit(error, distance, section.faulty[labelled], seed)
    decisions, clipped = np.zeros(len(labelled), bool), np.zeros(len(labelled))
    decisions[labelled], clipped[labelled] = fit.decisions, fit.clipped
    return replace(verdicts, tuned=CrossFit(decisions, clipped, fit.alphas))


def measure(dataset: Dataset, verdicts: Sequence[Verdicts], seed: int) -> Measures:
    """Areas are means over the sections, whose scores share no scale. Decisions are counted together."""
    rng = np.random.default_rng(seed)
    by_section: dict[str, list[Floats]] = {}
    sections: list[Row] = []
    terms, counts, tuned_counts = [], [], []
    for section, verdict in zip(dataset.sections, verdicts, strict=True):
        weights = resample_weights([(entry.faulty, entry.domain) for entry in section.entries], rng)
        healthy, faulty = weights * section.healthy, weights * section.faulty
        counts.append(_counts(healthy, faulty, verdict.flagged))
        if not section.has_both_labels:
            continue
        found = dict(zip(("auc", "pauc"), areas(verdict.score, healthy, faulty), strict=True))
        if verdict.tuned is not None:
            found["auc_clipped"] = areas(verdict.tuned.clipped, healthy, faulty)[0]
            tuned_counts.append(_counts(healthy, faulty, verdict.tuned.decisions))
        for name, area in found.items():
            by_section.setdefault(name, []).append(area)
        by_domain = _by_domain(section, verdict.score, weights, dataset.domains_apart)
        if not by_domain:
            own = [found["auc"], found["pauc"]]
        else:
            own = [*by_domain.values(), *([] if dataset.domains_apart else [found["pauc"]])]
        terms += own
        shown = found | by_domain | {"dcase_score": harmonic_mean(own)}
        sections.append({"section": section.name} | {name: float(area[0]) for name, area in shown.items()})

    measured = {name: np.mean(area, axis=0) for name, area in by_section.items()}
    all_healthy, all_faulty, false_alarms, caught = np.array(counts, np.float64).sum(axis=0)
    columns: dict[str, Any] = {"healthy_clips": int(all_healthy[0]), "faulty_clips": int(all_faulty[0])}
    columns["threshold"] = "; ".join(dict.fromkeys(verdict.rule for verdict in verdicts))
    if all_healthy[0]:
        columns["healthy_flagged"] = float(false_alarms[0] / all_healthy[0])
    if all_faulty[0]:
        columns["faulty_flagged"] = float(caught[0] / all_faulty[0])
    if terms:
        measured |= {"f1": _f1(counts), "dcase_score": harmonic_mean(terms)}
    if tuned_counts:
        measured["f1_tuned"] = _f1(tuned_counts)
        alphas = [alpha for verdict in verdicts if verdict.tuned for alpha in verdict.tuned.alphas]
        columns["alpha_tuned"] = " ".join(f"{alpha:g}" for alpha in alphas)
    for name, values in measured.items():
        columns |= with_interval(name, values)
    return Measures(columns, sections, measured.get("auc"), terms)


def _counts(healthy: Floats, faulty: Floats, flagged: Bools) -> list[Floats]:
    """In each resample: the healthy clips, the faulty ones, the false alarms and the faults caught."""
    return [part.sum(axis=1) for part in (healthy, faulty, healthy * flagged, faulty * flagged)]


def _f1(counts: Sequence[Sequence[Floats]]) -> Floats:
    _, faulty, false_alarms, caught = np.array(counts, np.float64).sum(axis=0)
    f1: Floats = 2 * caught / (faulty + caught + false_alarms)
    return f1


def _by_domain(section: Section, score: Floats, weights: Floats, apart: bool) -> dict[str, Floats]:
    """A domain's healthy clips stand against the faulty clips of both, or in 2021 against its own."""
    found = {}
    for domain in DOMAINS:
        healthy = section.healthy & section.in_domain(domain)
        faulty = section.faulty & section.in_domain(domain) if apart else section.faulty
        if healthy.any() and faulty.any():
            found[f"auc_{domain}"], partial = areas(score, weights * healthy, weights * faulty)
            if apart:
                found[f"pauc_{domain}"] = partial
    return found
