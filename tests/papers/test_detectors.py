"""The paper's detector and the DCASE baseline, on simulated sound."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.covariance import LedoitWolf

from stapes.archive import Archive
from stapes.codecs.anchors.raw import RawCodec
from stapes.codecs.registry import make_codec
from stapes.errors import ModelError
from stapes.nn.training import Training
from stapes.papers.dcase_baseline import network as dcase_network
from stapes.papers.feature_coding.detector import PaperDetector, PaperTopDetector
from stapes.papers.feature_coding.detector import network as paper_network
from stapes.papers.feature_coding.detector.inputs import all_values
from stapes.papers.feature_coding.detector.mahalanobis import EPSILON, Mahalanobis
from stapes.signal.rungs import Features, Waveform
from stapes.tasks.detect.base import detector_class
from stapes.tasks.detect.threshold import default_rate, threshold

pytestmark = pytest.mark.torch

both = pytest.mark.parametrize("name", ["paper", "dcase"])


def hum(seed, seconds=0.45, whine=0.0):
    time = np.arange(round(seconds * 16_000)) / 16_000
    tones = 0.1 * np.sin(2 * np.pi * 300 * time) + whine * np.sin(2 * np.pi * 3_100 * time)
    return tones + np.random.default_rng(seed).normal(0, 0.01, len(time))


def heard(name, clips, codec=None):
    codec = codec or RawCodec()
    return [detector_class(name).hear(codec, codec.encode(Waveform.from_samples(x, 16_000))) for x in clips]


@cache
def fitted(name):
    healthy = [hum(seed, seconds) for seed, seconds in enumerate([0.45, 0.3, 0.45, 0.6] * 4)]
    return detector_class(name).fit(heard(name, healthy), Training("paper", "cpu"))


@pytest.fixture
def short_quick(monkeypatch):
    """The quick preset with a fraction of its examples."""
    monkeypatch.setitem(paper_network.PRESETS, "quick", replace(paper_network.PRESETS["quick"], examples=8))
    monkeypatch.setattr(dcase_network, "_QUICK_STACKS", 64)
    return Training("quick", "cpu")


class FoldingCodec(RawCodec):
    """A learned codec whose features are its samples, folded to the shape that its weights name."""

    learned = True

    def __init__(self, *shape):
        super().__init__(None, Archive("fold", 1, {"shape": shape}))

    def features(self, packet):
        sound = self.decode(packet)
        values = np.resize(sound.samples, self.weights.facts["shape"])
        return Features(values, self.weights.fingerprint, sound.seconds)


@both
def test_a_new_whine_passes_the_threshold_and_every_healthy_score(name):
    detector = fitted(name)
    assert len(detector.held_out) == detector.held_out_count(16)
    limit = threshold(detector.held_out, default_rate(len(detector.held_out)))
    faulty = detector.score(heard(name, [hum(seed, whine=0.1) for seed in range(50, 60)]))
    healthy = detector.score(heard(name, [hum(seed) for seed in range(60, 80)]))
    assert faulty.min() > max(limit, *healthy)


def test_the_baselines_held_out_clips_do_not_touch_its_weights(short_quick):
    healthy = heard("dcase", [hum(seed) for seed in range(8)])
    changed = [clip + 20 * (index in (2, 3, 6, 7)) for index, clip in enumerate(healthy)]
    first, second = (detector_class("dcase").fit(clips, short_quick) for clips in (healthy, changed))
    np.testing.assert_array_equal(first.exported, second.exported)
    assert first.held_out.max() < second.held_out.min()


@both
def test_a_clip_of_any_length_gets_the_same_finite_score_alone_or_among_others(name):
    clips = heard(name, [hum(0, 0.1), hum(1, 3.3), np.zeros(4_000)])
    scores = fitted(name).score(clips)
    assert np.isfinite(scores).all()
    assert scores.tolist() == [fitted(name).score([clip])[0] for clip in clips]
    assert fitted(name).score([]).shape == (0,)


@both
def test_a_saved_detector_scores_the_same_without_pytorch(name, tmp_path):
    packet = RawCodec().encode(Waveform.from_samples(hum(99), 16_000))
    (tmp_path / "packet").write_bytes(packet)
    fitted(name).to_archive().save(tmp_path / "model")
    script = f"""
import sys, pathlib
sys.modules["torch"] = None
from stapes.archive import Archive
from stapes.codecs.anchors.raw import RawCodec
from stapes.tasks.detect.base import detector_class
detector = detector_class({name!r}).from_archive(Archive.load(pathlib.Path("model")))
clip = detector.hear(RawCodec(), pathlib.Path("packet").read_bytes())
print(*detector.score([clip]), *detector.held_out)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    expected = [*fitted(name).score(heard(name, [hum(99)])), *fitted(name).held_out]
    assert [float(word) for word in printed.split()] == pytest.approx(expected)


@both
def test_a_model_with_a_missing_or_misshapen_array_is_refused(name):
    archive = fitted(name).to_archive()
    for key, array in archive.arrays.items():
        others = {other: archive.arrays[other] for other in archive.arrays.keys() - {key}}
        for arrays in (others, others | {key: array[None]}):
            with pytest.raises(ModelError, match="damaged"):
                detector_class(name).from_archive(replace(archive, arrays=arrays))


@both
def test_a_seed_fixes_the_quick_fit_and_silence_does_not_break_it(name, short_quick):
    silence = heard(name, [np.zeros(4_000)] * 8)
    first, second = (detector_class(name).fit(silence, short_quick) for _ in range(2))
    assert first.to_archive().fingerprint == second.to_archive().fingerprint
    assert first.held_out.max() < first.score(heard(name, [hum(0)]))[0] < np.inf


@both
def test_a_digest_is_not_enough(name):
    assert not detector_class(name).accepts(make_codec("digest"))
    assert detector_class(name).accepts(make_codec("hevc"))


def test_the_papers_score_is_the_unclipped_mean_of_its_parts_and_ignores_level():
    clips = heard("paper", [hum(0, whine=0.1), hum(0, whine=0.1) / 4])
    parts, scores = fitted("paper").parts(clips), fitted("paper").score(clips)
    assert scores == pytest.approx((parts["error"] + parts["distance"]) / 2)
    assert scores[0] == pytest.approx(scores[1], rel=0.01)
    assert scores[0] > 1


def test_top_pooling_hears_a_brief_sound_that_the_mean_dilutes():
    mean = fitted("paper")
    top = PaperTopDetector(mean.exported, mean.weights, mean.healthy, mean.validation)
    steady, chirping = hum(0, 4), hum(0, 4)
    chirping[32_000:34_000] += sum(0.05 * np.sin(step * np.arange(2_000)) for step in (0.3, 0.5, 0.9, 1.4))
    clips = heard("paper-top", [steady, chirping])
    parts = top.parts(clips)
    assert top.score(clips) == pytest.approx((parts["top_error"] + parts["distance"]) / 2)
    assert np.diff(parts["top_error"]) > 2 * np.diff(parts["error"]) > 0
    assert detector_class("paper-top") is PaperTopDetector


def test_a_learned_codec_is_heard_by_its_feature_map_and_other_weights_are_refused(short_quick):
    clips = heard("paper", [hum(seed) for seed in range(8)], FoldingCodec(3, 20, 21))
    assert clips[0].values().shape == (3, 20, 21)
    detector = PaperDetector.from_archive(PaperDetector.fit(clips, short_quick).to_archive())
    assert np.isfinite(detector.score(clips)).all()
    for codec in (FoldingCodec(3, 20, 22), RawCodec()):
        with pytest.raises(ModelError, match="another codec or weights"):
            detector.score(heard("paper", [hum(0)], codec))


def test_a_learned_codec_with_no_feature_map_is_heard_by_its_spectrogram():
    assert heard("paper", [hum(0)], FoldingCodec(100))[0].values().shape == (1, 128, 15)


def test_large_feature_maps_are_not_kept_in_memory():
    clips = heard("paper", [hum(0), hum(1)], FoldingCodec(256, 64, 40))
    for clip, values in zip(clips, all_values(clips), strict=True):
        assert callable(clip.source)
        assert not values.flags.owndata
        np.testing.assert_array_equal(values, clip.values())


@pytest.mark.parametrize("clips", [30, 700])
def test_the_distance_is_equation_8_with_ledoit_wolf_shrinkage_for_few_clips(clips):
    new, *latents = np.random.default_rng(0).normal(size=(clips + 1, 128)) * np.geomspace(0.01, 1, 128)
    covariance = (
        LedoitWolf().fit(latents).covariance_ if clips == 30 else np.cov(np.transpose(latents), ddof=0)
    )
    offset = new - np.mean(latents, axis=0)
    expected = np.sqrt(offset @ np.linalg.solve(covariance + EPSILON * np.eye(128), offset))
    assert Mahalanobis.fit(np.array(latents)).distance(new) == pytest.approx(expected)
