import re

import pytest
from fastapi.testclient import TestClient
from support.serving import Machine, rows
from support.taggers import RATE, tone, write_tagger

import stapes
from stapes.cli.main import run
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.web.app import create_app
from stapes.server.web.phone import links, routes

SITE = "https://stapes.example.org"
LINK = re.compile(rf"{SITE}/phone/#stp_\w+")


@pytest.fixture
def command(database, capsys, tagger, small_runtime):
    def call(*arguments):
        status = run(["phone", *map(str, arguments), "--data", str(database.folder)])
        return status, *capsys.readouterr()

    return call


def working(database):
    with database.read() as connection:
        return [link.name for link in links.live_links(connection)]


def admin(database, site=SITE):
    with database.write() as connection:
        headers = {"Authorization": f"Bearer {add_token(connection, 'test', 'admin')}"}
    return TestClient(create_app(database), base_url=site, headers=headers)


def test_links_of_one_name_share_a_sensor_and_are_revoked_together(database, command):
    printed = [command("link", name, "--public-url", f" {SITE}/")[1] for name in ("walk", " WALK", "park")]
    assert len({LINK.fullmatch(line.strip())[0] for line in printed}) == 3
    assert [(row.name, row.kind) for row in rows(database, schema.sensors)] == [
        ("walk", "phone"),
        ("park", "phone"),
    ]
    assert command("revoke", "Walk") == (0, "", "Revoked 2 links\n")
    assert working(database) == ["park"]


@pytest.mark.parametrize(("name", "mark"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_a_qr_code_is_written_but_never_over_a_file(database, command, tmp_path, name, mark):
    making = "link", "walk", "--public-url", SITE, "--qr", tmp_path / name
    assert [command(*making)[0], command(*making)[0]] == [0, 2]
    assert (tmp_path / name).read_bytes().startswith(mark) and working(database) == ["walk"]


def test_a_link_that_could_not_work_is_not_made(database, command, tmp_path):
    Machine(database, "pump")
    (tmp_path / "file").touch()
    for arguments, cause in [
        (["walk", "--public-url", "http://192.0.2.1:8000"], "HTTPS"),
        (["walk", "--public-url", "stapes.example.org"], "https://"),
        (["pump", "--public-url", SITE], "another kind"),
        (["", "--public-url", SITE], "a name has"),
        (["walk", "--public-url", SITE, "--qr", tmp_path / "file" / "a.png"], "cannot write"),
    ]:
        status, printed, complaint = command("link", *arguments)
        assert status and not printed and cause in complaint
    assert command("revoke", "pump")[0] == 1
    assert working(database) == [] and len(rows(database, schema.sensors)) == 1


def test_an_admin_makes_and_revokes_a_link_on_the_dashboard(each_database, tagger, small_runtime):
    client = admin(each_database)
    made = client.post("/phone/links", data={"name": "<b>walk"})
    link = LINK.search(made.text)[0]
    assert links.qr_code(link).png_data_uri(scale=links.QR_SCALE) in made.text
    assert made.headers["Cache-Control"] == "no-store"
    listing = client.get("/phone/links").text
    assert "&lt;b&gt;walk" in listing and "<b>walk" not in listing + made.text and link[-40:] not in listing
    assert "and no sound" in made.text
    after = client.post(re.search('action="(/phone/links/.+?)"', listing)[1]).raise_for_status()
    assert working(each_database) == [] and "to &lt;b&gt;walk is revoked" in after.text


def test_links_are_told_apart_by_note_codec_and_last_use(database, command, volunteer):
    client = admin(database)
    client.post("/phone/links", data={"name": "walk", "note": "<i>poster", "sends": "mel"})
    command("link", "walk", "--public-url", SITE, "--codec", "mel", "--note", "mail")
    volunteer(database).send([stapes.encode(tone("Dog"), RATE, "tags")])
    poster, mail, used = command("list")[1].splitlines()
    assert re.fullmatch(r"\w{12}  mel   no use noted +walk \(<i>poster\)", poster) and "  mel  " in mail
    assert re.fullmatch(r"\w{12}  tags  last clip \S+Z +walk", used)
    listing = client.get("/phone/links").text
    assert "&lt;i&gt;poster" in listing and listing.count("Last clip") == 1
    for page in "/", f"/sensors/{rows(database, schema.sensors)[0].id}":
        assert 'href="/phone/links"' in client.get(page).text


@pytest.mark.parametrize(
    ("variable", "cause"), [("STAPES_TAGGER", "model.onnx"), ("STAPES_WEB_RUNTIME", "onnxruntime-web")]
)
def test_a_link_that_can_have_no_tagger_is_refused(database, command, monkeypatch, tmp_path, variable, cause):
    monkeypatch.setenv(variable, str(tmp_path))
    for codec in "tags", "mel":
        status, printed, complaint = command("link", "walk", "--public-url", SITE, "--codec", codec)
        assert status and not printed and cause in complaint
        response = admin(database).post("/phone/links", data={"name": "walk", "sends": codec})
        assert response.status_code >= 400 and cause in response.text
    assert rows(database, schema.sensors) == rows(database, schema.phone_files) == []


def test_the_tagger_is_obtained_once_and_served_to_links_alone(each_database, volunteer, tagger, monkeypatch):
    volunteer(each_database)
    monkeypatch.delenv("STAPES_TAGGER")
    monkeypatch.setenv("STAPES_WEB_RUNTIME", "gone")
    phone = volunteer(each_database, "WALK")
    survey = phone.get("survey").json()
    model = survey["tagger"]["files"]["model"]
    packed, plain = (
        phone.get(f"tagger/{model['sha256']}", **{"Accept-Encoding": way}) for way in ("gzip", "")
    )
    assert (
        survey["name"] == "walk" and packed.content == plain.content == (tagger / "model.onnx").read_bytes()
    )
    assert (packed.num_bytes_downloaded, plain.num_bytes_downloaded) == (model["download"], model["bytes"])
    assert phone.client.get(f"/phone/tagger/{model['sha256']}").status_code == 401
    assert phone.get("tagger/%00").status_code == 404


def test_links_from_before_the_tagger_get_one_in_a_step(database, command, volunteer, tmp_path):
    manage.add_sensor(database, "walk", "phone")
    client = admin(database)
    assert "No phone can record yet" in client.get("/phone/links").text
    assert "No phone can record yet" not in client.post("/phone/links/tagger").raise_for_status().text
    before = rows(database, schema.phone_files)
    other = write_tagger(tmp_path / "other", [600, 1100, 2100, 3100, 4100])
    assert command("tagger", "--tagger", other) == (0, "", "Each phone downloads 0.0 MB, once\n")
    assert [row.role for row in rows(database, schema.phone_files) if row not in before] == ["model"]


def test_the_dashboard_makes_no_link_to_plain_http(database):
    response = admin(database, "http://192.0.2.1").post("/phone/links", data={"name": "walk"})
    assert response.status_code == 400 and "HTTPS" in response.text and working(database) == []


def test_a_phones_token_makes_no_links(database, volunteer):
    phone = volunteer(database)
    phone.client.headers["Authorization"] = f"Bearer {phone.token}"
    assert phone.client.get("/phone/links").status_code == 403
    assert phone.client.post("/phone/links", data={"name": "mine"}).status_code == 403


def test_the_whole_page_is_a_small_download_and_comes_once(database):
    client = TestClient(create_app(database))
    names = [path.relative_to(routes.STATIC) for path in routes.STATIC.rglob("*.*")]
    responses = [client.get(f"/phone/static/{name}") for name in names]
    assert {response.headers["Content-Encoding"] for response in responses} == {"gzip"}
    assert sum(response.num_bytes_downloaded for response in responses) < 100_000
    assert (routes.STATIC / "encoder.wasm").stat().st_size < 100_000
    page = client.get("/phone")
    assert page.headers["Referrer-Policy"] == "no-referrer"
    assert client.get("/phone/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert client.get("/phone/static/routes.py").status_code == 404
