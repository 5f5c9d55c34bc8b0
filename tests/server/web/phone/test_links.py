import re

import pytest
from fastapi.testclient import TestClient
from support.serving import Machine, rows

from stapes.cli.main import run
from stapes.server.access.tokens import add_token
from stapes.server.db import schema
from stapes.server.web.app import create_app
from stapes.server.web.phone import links, routes

SITE = "https://stapes.example.org"
LINK = re.compile(rf"{SITE}/phone/#stp_\w+")


@pytest.fixture
def command(database, capsys):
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
    printed = [command("link", name, "--public-url", f" {SITE}/")[1] for name in ("walk", " walk", "park")]
    assert len({LINK.fullmatch(line.strip())[0] for line in printed}) == 3
    assert [(row.name, row.kind) for row in rows(database, schema.sensors)] == [
        ("walk", "phone"),
        ("park", "phone"),
    ]
    assert command("revoke", "walk") == (0, "", "Revoked 2 links\n")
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


def test_an_admin_makes_and_revokes_a_link_on_the_dashboard(each_database):
    client = admin(each_database)
    made = client.post("/phone/links", data={"name": "<b>walk"})
    link = LINK.search(made.text)[0]
    assert links.qr_code(link).png_data_uri(scale=links.QR_SCALE) in made.text
    assert made.headers["Cache-Control"] == "no-store"
    listing = client.get("/phone/links").text
    assert "&lt;b&gt;walk" in listing and "<b>walk" not in listing + made.text and link[-40:] not in listing
    client.post(re.search('action="(/phone/links/.+?)"', listing)[1]).raise_for_status()
    assert working(each_database) == []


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
    responses = [client.get(f"/phone/static/{path.name}") for path in routes.STATIC.iterdir()]
    assert {response.headers["Content-Encoding"] for response in responses} == {"gzip"}
    assert sum(response.num_bytes_downloaded for response in responses) < 100_000
    assert (routes.STATIC / "encoder.wasm").stat().st_size < 100_000
    page = client.get("/phone")
    assert page.headers["Referrer-Policy"] == "no-referrer"
    assert client.get("/phone/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert client.get("/phone/static/routes.py").status_code == 404
