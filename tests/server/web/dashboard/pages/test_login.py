import pytest
from fastapi.testclient import TestClient
from support.viewing import PASSWORD

from stapes.server.access import users
from stapes.server.web.app import create_app


@pytest.fixture
def stranger(database):
    users.set_password(database, "ada", PASSWORD)
    return TestClient(create_app(database), headers={"Accept": "text/html"}, follow_redirects=False)


def test_a_login_leads_to_the_page_that_was_asked_for_and_never_to_another_site(stranger):
    assert stranger.get("/alarms?before=9").headers["location"] == "/login?next=%2Falarms%3Fbefore%3D9"
    elsewhere = [
        "//a.invalid",
        "/\\a.invalid",
        "/\t/a.invalid",
        "https://a.invalid/",
        "javascript:1",
        "/\n",
        "",
    ]
    for asked, reached in {"/alarms?before=9": "/alarms?before=9", **dict.fromkeys(elsewhere, "/")}.items():
        response = stranger.post("/login", data={"name": "Ada ", "password": PASSWORD, "next": asked})
        assert (response.status_code, response.headers["location"]) == (303, reached)


def test_a_wrong_password_is_told_and_keeps_the_name(stranger):
    response = stranger.post("/login", data={"name": "ada", "password": "not the password"})
    assert response.status_code == 401 and "The name or the password is wrong" in response.text
    assert 'value="ada"' in response.text and "not the password" not in response.text
    assert stranger.get("/").status_code == 303


def test_only_the_static_files_are_served_from_the_package(stranger):
    assert stranger.get("/static/live.js").headers["content-type"].startswith("text/javascript")
    assert [stranger.get(f"/static/{name}").status_code for name in ("pages.py", "..%2Fpages.py")] == [
        404,
        404,
    ]
