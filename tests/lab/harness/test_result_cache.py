import pytest

from stapes.archive import Archive
from stapes.lab.harness.result_cache import CachedJob, run_cached


def test_an_interrupted_run_keeps_finished_jobs_and_the_checkpoint_of_the_rest(tmp_path):
    calls = []

    def quick(checkpoint):
        calls.append("quick")
        return Archive("test", 1)

    def slow(checkpoint):
        if not checkpoint.exists():
            checkpoint.write_text("epoch 3")
            raise KeyboardInterrupt
        return Archive("test", 1, {"from": checkpoint.read_text()})

    cached_jobs = [CachedJob("a", quick), CachedJob("b", slow)]
    with pytest.raises(KeyboardInterrupt):
        run_cached(cached_jobs, tmp_path, 1)
    assert run_cached(cached_jobs, tmp_path, 1)["b"].facts == {"from": "epoch 3"}
    assert calls == ["quick"]
    assert sorted(path.name for path in (tmp_path / "cells").iterdir()) == ["a", "b"]


def test_a_damaged_result_is_computed_again(tmp_path):
    (tmp_path / "cells").mkdir()
    (tmp_path / "cells" / "a").write_bytes(b"PK")
    assert run_cached([CachedJob("a", lambda _: Archive("test", 1))], tmp_path, 1)["a"].kind == "test"
