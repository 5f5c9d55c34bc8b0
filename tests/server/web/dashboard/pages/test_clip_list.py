import html
import re

from support.serving import faulty, healthy
from support.viewing import NOON, problem, watched


def found(client, query):
    """The ids on all pages."""
    ids, address = [], f"/sensors/1/clips?{query}"
    while address:
        page = client.get(address)
        assert page.status_code == 200
        ids += map(int, re.findall(r'href="/clips/(\d+)"', page.text))
        address = (more := re.search('href="([^"]*)">(?:Older|Next)', page.text)) and html.unescape(more[1])
    return ids


def test_clips_are_found_by_date_verdict_and_score(database, client):
    machine = watched(database, began=NOON - 3_600)
    machine.send(healthy(22, 92) + faulty(3), began=NOON, every=1_800)
    clips = machine.clips
    flagged = [clip.id for clip in reversed(clips) if clip.verdict == "anomaly"]
    by_score = sorted(
        (clip for clip in clips if clip.score is not None), key=lambda clip: (clip.score, clip.id)
    )

    assert (
        found(client, "verdict=anomaly&first=&last=&at=&min_score=&order=") == flagged and len(flagged) >= 3
    )
    assert found(client, "order=score") == [clip.id for clip in reversed(by_score)]
    assert found(client, "order=oldest") == [clip.id for clip in clips]
    band = f"min_score={by_score[3].score!r}&max_score={by_score[5].score!r}"
    within = {clip.id for clip in by_score if by_score[3].score <= clip.score <= by_score[5].score}
    assert set(found(client, band)) == within
    assert {clip["id"] for clip in client.get(f"/api/v1/sensors/1/clips?{band}").json()} == within
    assert [clip["id"] for clip in client.get("/api/v1/sensors/1/clips?verdict=anomaly").json()] == flagged

    assert found(client, "first=2023-11-16&last=2023-11-16") == list(range(94, 46, -1))
    assert found(client, "first=2023-11-16&at=01:00") == [49, 48, 47]
    client.cookies["stapes_zone"] = "Asia/Tokyo"
    assert found(client, "last=2023-11-15")[0] == 28
    assert "after the last" in problem(client.get("/sensors/1/clips?first=2023-11-17&last=2023-11-16"))
    assert "above the highest" in problem(client.get("/sensors/1/clips?min_score=2&max_score=1"))
