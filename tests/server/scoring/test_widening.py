import numpy as np

import stapes
from stapes.server.scoring.baseline import widened
from stapes.signal.simulate import RATE, Pump


def test_clips_of_another_setting_do_not_join_a_baseline():
    random = np.random.default_rng(0)
    *healthy, own, other = (
        stapes.encode(Pump().record(1, random), RATE, bitrate=bitrate) for bitrate in [400] * 7 + [200]
    )
    model = stapes.learn(healthy)
    assert widened(model, [own, other]).added == widened(model, [own]).added != []
