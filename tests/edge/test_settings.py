import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.edge.settings import parse_source, read_token
from stapes.errors import SettingError
from stapes.protocol import Token
from stapes.util.urls import Address


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        ("a@b", "a@b"),
        ("a%40b", "a@b"),
        ("a#b?c/d", "a#b?c/d"),
        ("100%", "100%"),
        ("a b:+", "a b:+"),
        ("1234", "1234"),
    ],
)
def test_a_password_is_read_as_typed_and_not_printed(typed, password):
    address = parse_source(f"rtsp://admin:{typed}@Camera.local/1?a=b")
    assert (address.password, address.path, str(address)) == (password, "/1?a=b", "rtsp://camera.local:554")
    assert parse_source(address.with_secrets) == address and password not in repr(address)


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://cam:554/x?password=secret@b",
        "rtsp://admin:secret@cam/x@y",
        "rtsp://admin:secret",
        "rtsp:/admin:secret@cam",
        "admin:secret@cam/1",
        "http://admin:secret@cam/1",
        "rtsp://admin:secret@cam:99999/",
        "rtsp://admin:secret@/1",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(text):
    with pytest.raises(SettingError) as caught:
        parse_source(text)
    assert "secret" not in str(caught.value)


@given(st.text("a1:/@?#[]%. \né"))
def test_any_url_gives_an_address_or_a_setting_error(rest):
    try:
        address = Address.parse(f"http://{rest}", "--to", ("http",))
    except SettingError:
        return
    assert address.with_secrets.isascii() and address.with_secrets.split() == [address.with_secrets]


def test_the_microphone_and_ipv6_hosts_are_named_plainly():
    assert [parse_source(text) for text in ["mic", "mic:USB", "mic:hw:1,0"]] == ["", "USB", "hw:1,0"]
    assert str(parse_source("rtsp://[::1]:8554/a")) == "rtsp://[::1]:8554"


@pytest.mark.parametrize(
    "form", ["{}\n", "\ufeff{}\r\n", 'STAPES_TOKEN="{}"', "Added pump. Its token:\n{}\n"]
)
def test_a_token_file_may_hold_more_than_the_token(form, tmp_path):
    token = Token.new()
    (tmp_path / "token").write_text(form.format(token.text))
    assert read_token(Token.new().text, tmp_path / "token") == token


def test_a_cut_or_doubled_token_is_refused_without_being_quoted():
    for text in [Token.new().text[:-1], f"{Token.new().text} {Token.new().text}", ""]:
        with pytest.raises(SettingError, match="the token") as caught:
            read_token(text, None)
        assert not text or text[20:50] not in str(caught.value)


def test_each_source_has_its_own_outbox_whatever_the_token_or_password(sensor, folder):
    def outbox(source):
        return sensor.settings(source=parse_source(source), outbox=None, token=Token.new()).outbox_folder

    assert len({outbox(source) for source in ["mic", "mic:2", str(folder), "rtsp://a/1", "rtsp://a/2"]}) == 5
    assert outbox("rtsp://me:old@a/1") == outbox("rtsp://me:new@a/1")
