from dataclasses import replace

import numpy as np
import pytest

import stapes
from stapes.codecs.tags.codec import quantised
from stapes.codecs.tags.packet import write_body
from stapes.signal.levels import Levels
from stapes.tasks.classify.head import network
from stapes.tasks.classify.head.training import LabelledPacket, fit_head


def simulated(kind, seed, tagger=1, size=32):
    """Four classes stand out that depend on `kind`, among others that depend on `seed`."""
    rng = np.random.default_rng([kind, seed])
    logits = rng.normal(-6, 1.5, 527)
    logits[10 * kind : 10 * kind + 4] += rng.normal(7, 1.5, 4)
    fields = quantised(5, Levels(-30, -25, -35), 1 / (1 + np.exp(-logits)), tagger)
    return b"\x0a" + write_body(fields, size - 1, lambda: [40] * 28)


def clips(counts, **how):
    return [
        LabelledPacket(simulated(kind, seed, **how), f"class {kind}", f"{kind}-{seed}")
        for kind, count in enumerate(counts)
        for seed in range(count)
    ]


@pytest.mark.parametrize("most_centres", [2_000, 30])
def test_a_rare_class_is_named_beside_a_common_one_and_strange_sound_is_not(
    tmp_path, monkeypatch, most_centres
):
    monkeypatch.setattr(network, "_MOST_CENTRES", most_centres)
    fitted = fit_head(clips([200, 5, 5]))
    assert fitted.confusions["tags:32"].tolist() == np.diag([200, 5, 5]).tolist()
    fitted.model.save(tmp_path / "model")
    model = stapes.load(tmp_path / "model")
    for kind in range(3):
        assert {model.classify(simulated(kind, seed)).label for seed in range(900, 910)} == {f"class {kind}"}
    assert all(model.classify(simulated(9, seed)).unknown for seed in range(10))


def test_a_longer_packet_is_cut_to_the_heads_budget():
    model = fit_head(clips([5, 5], size=11)).model
    assert model.codec.spec == "tags:11"
    assert model.classify(simulated(1, 99, size=222)) == model.classify(simulated(1, 99, size=11))


def test_a_head_keeps_to_one_tagger():
    with pytest.raises(stapes.PacketError, match="another tagger"):
        fit_head(clips([5, 5])).model.classify(simulated(0, 0, tagger=2))
    with pytest.raises(stapes.ModelError, match="different taggers"):
        fit_head(clips([5, 5]) + clips([2], tagger=2))


def test_a_recording_is_held_out_whole():
    one_take = [clip._replace(recording=clip.label) for clip in clips([5, 5])]
    with pytest.raises(stapes.ModelError, match="second recording"):
        fit_head(one_take)
    assert fit_head(one_take[:5] + clips([0, 5])).confusions["tags:32"].sum(axis=1).tolist() == [0, 5]


def test_a_damaged_head_is_refused_on_opening(tmp_path):
    model = fit_head(clips([3, 3])).model
    head = model.network.opened(model.exported)
    for damage in ({"weights": head.weights[1:]}, {"centres": head.centres * np.nan}):
        replace(model, exported=replace(head, **damage).exported()).save(tmp_path / "model")
        with pytest.raises(stapes.ModelError, match="damaged"):
            stapes.load(tmp_path / "model")
