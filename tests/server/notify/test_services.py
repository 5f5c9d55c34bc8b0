"""What each service is sent. All requests are turned to a receiver on this machine."""

import io
import json
import logging
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from support.brokers import HOST
from support.mail import MailServer

from stapes.errors import SettingError
from stapes.server.notify.channels import open_channel
from stapes.server.notify.channels.base import UnwantedError
from stapes.server.notify.management import targets_from

ADDRESSES = {
    "discord": "https://discord.com/api/webhooks/123456/s3cr3t-_x?thread_id=7",
    "slack": "https://hooks.slack.com/services/T01/B02/s3cr3t",
    "teams": "https://a1.b2.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/"
    "0a1b2c3d4e/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=s3cr3t",
    "telegram": "tgram://123456:s3cr3t/-1001234",
    "ntfy": "ntfys://tk_s3cr3t@ntfy.example.org/s3cr3t-topic",
}
LINK = "https://stapes.example.org/sensors/1"
NAME = "@everyone <!here> <at>a</at> *b* [c](d)"
INERT = "@\u200beveryone <!here> <at>a</at> *b* [c]\u200b(d)"
ALARM = {"id": 1, "event": "alarm", "change": "raised", "time": "2026-03-01T09:34:15.775Z", "url": LINK}
ALARM |= {"sensor": NAME, "sensor_id": 1, "severity": "danger", "detail": "louder & rougher"}
TIME = "Time: 2026-03-01 09:34 UTC"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.headers = self.headers
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def service(monkeypatch):
    with HTTPServer((HOST, 0), _Handler) as server:
        server.status, server.bodies, server.urls = 200, [], []
        send = requests.Session.send

        def turned(session, request, **options):
            server.urls.append(request.url)
            request.url = f"http://{HOST}:{server.server_port}/"
            return send(session, request, **{**options, "proxies": {}})

        monkeypatch.setattr(requests.Session, "send", turned)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def sent(service, kind):
    channel = open_channel(ADDRESSES[kind])
    assert channel.kind == kind and "s3cr3t" not in channel.name
    channel.send(ALARM)
    (body,), (url,) = service.bodies, service.urls
    return url, body


def test_discord_gets_content_with_no_markup_or_mention(service):
    url, body = sent(service, "discord")
    assert url == ADDRESSES["discord"]
    assert body["content"].splitlines() == [
        "**@\u200beveryone \\<!here\\> \\<at\\>a\\</at\\> \\*b\\* \\[c\\]\u200b(d)\\: alarm (danger)**",
        "Louder & rougher",
        TIME.replace(":", "\\:"),
        LINK,
    ]


def test_slack_gets_users_text_in_a_title(service):
    url, body = sent(service, "slack")
    (attachment,) = body["attachments"]
    escaped = INERT.replace("<", "&lt;").replace(">", "&gt;")
    assert attachment["title"] == f"{escaped}: alarm (danger) · Louder &amp; rougher"
    assert (url, attachment["text"]) == (ADDRESSES["slack"], f"{TIME}\n{LINK}")


def test_teams_gets_a_card_of_text_runs_beside_the_event(service):
    url, body = sent(service, "teams")
    card = body["attachments"][0]["content"]
    texts = [block["inlines"][0]["text"] for block in card["body"]]
    assert texts == [f"{INERT}: alarm (danger)", "Louder & rougher", TIME]
    assert card["actions"][0]["url"] == LINK and "entities" not in card["msteams"]
    assert (url, body["type"], body["sensor"]) == (ADDRESSES["teams"], "message", NAME)


def test_telegram_gets_escaped_html(service):
    url, body = sent(service, "telegram")
    assert (url, int(body["chat_id"])) == ("https://api.telegram.org/bot123456:s3cr3t/sendMessage", -1001234)
    escaped = INERT.replace("<", "&lt;").replace(">", "&gt;")
    assert body["parse_mode"] == "HTML"
    assert body["text"].splitlines() == [
        f"<b>{escaped}: alarm (danger)</b>",
        "Louder &amp; rougher",
        TIME,
        LINK,
    ]


def test_ntfy_gets_plain_text_that_rings_and_opens_the_page(service):
    url, body = sent(service, "ntfy")
    assert url == "https://ntfy.example.org:443/"
    told = {"title": f"{INERT}: alarm (danger)", "message": f"Louder & rougher\n{TIME}\n{LINK}"}
    assert body == {"topic": "s3cr3t-topic", **told}
    headers = [service.headers[name] for name in ("Authorization", "X-Priority", "X-Click", "X-Markdown")]
    assert headers == ["Bearer tk_s3cr3t", "max", LINK, None]


@pytest.mark.parametrize("kind", ADDRESSES)
@pytest.mark.parametrize(("status", "failure"), [(400, UnwantedError), (404, ConnectionError)])
def test_a_refusal_is_told_without_the_secret(service, caplog, monkeypatch, kind, status, failure):
    log = logging.StreamHandler(io.StringIO())  # Where the server's log is. Pytest's own hears every logger.
    monkeypatch.setattr(logging.root, "handlers", [log])
    caplog.set_level(logging.DEBUG)
    service.status = status
    with pytest.raises(failure, match=f"status {status}") as caught:
        open_channel(ADDRESSES[kind]).send(ALARM)
    assert "s3cr3t" not in str(caught.value) + log.stream.getvalue()


def test_a_mail_is_plain_text_to_its_one_receiver():
    name = "Pumpe Süd\r\nBcc: eve@example.org =?utf-8?q?x?="
    with MailServer() as mail:
        targets = targets_from(
            "email", mail.form("Ada <ada+x@example.org>; bo@example.org,", user="", password="")
        )
        for channel, _ in targets:
            channel.send({**ALARM, "sensor": name})
    assert mail.receivers == ["ada+x@example.org", "bo@example.org"]
    message = mail.messages[0]
    assert message["Subject"].replace("\u200b", "") == name.replace("\r\n", "??") + ": alarm (danger)"
    assert (message.get_content_type(), message["Bcc"]) == ("text/plain", None)
    assert message.get_content().splitlines() == ["Louder & rougher", TIME, LINK]


def test_a_mail_servers_refusals_name_their_cause(tmp_path, monkeypatch):
    key, certificate, password = tmp_path / "key.pem", tmp_path / "certificate.pem", "p@ss/w%41rd +?#"
    making = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext subjectAltName=IP:{HOST}"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    def send(password, to="ada@example.org"):
        login = f"me%40example.org:{quote(password, safe='')}"
        open_channel(f"mailtos://{login}@{mail.place}?to={to}").send(ALARM)

    with MailServer(("me@example.org", password), tls) as mail:
        with pytest.raises(ConnectionError, match="certificate is not trusted"):
            send(password)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(ConnectionError, match="refuses the user or the password"):
            send("wrong")
        with pytest.raises(ConnectionError, match="550 No such mailbox"):
            send(password, "nobody@example.org")
        send(password)
    assert [message["From"] for message in mail.messages] == ["Stapes <me@example.org>"]
    with pytest.raises(ConnectionError, match="cannot be reached"):
        send(password)


@pytest.mark.parametrize(
    "address",
    [
        "dbus://",
        "syslog://",
        "file:///s3cr3t",
        "discord://1/s3cr3t?template=card.json",
        "tgram://1:s3cr3t/2?template=card.json",
        "ntfys://example.org/s3cr3t?attach=notes.txt",
        "mailtos://me:s3cr3t@example.org?to=a@example.org&from=b@example.org&pgppub=key.asc",
        "mailtos://me:s3cr3t@example.org?to=a@example.org%0ABcc:b@example.org&from=b@example.org",
        ADDRESSES["teams"].replace("sig=", "gis="),
    ],
)
def test_other_schemes_and_options_are_refused(address):
    with pytest.raises(SettingError) as caught:
        open_channel(address)
    assert "s3cr3t" not in str(caught.value)


def test_a_web_address_cannot_name_a_template(service):
    open_channel(ADDRESSES["teams"] + "&template=card.json").send(ALARM)
    assert service.bodies[0]["attachments"][0]["content"]["type"] == "AdaptiveCard"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from(
        [*ADDRESSES.values(), "mailtos://me:pw@example.org:25?to=a@example.org&from=b@example.org"]
    ),
    st.integers(0, 200),
    st.integers(0, 5),
    st.text("@:/?&=%[]#. aé\n", max_size=4),
)
def test_a_mistyped_address_is_taken_or_refused_cleanly(address, at, cut, typed):
    at %= len(address)
    with suppress(SettingError):
        channel = open_channel(address[:at] + typed + address[at + cut :])
        assert open_channel(channel.address).address == channel.address
