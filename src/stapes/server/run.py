"""The whole server: the web application, the scoring process, the brokers and the notifications."""

import gc
import hashlib
import ipaddress
import logging
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import uvicorn

from stapes.archive import Archive
from stapes.errors import SettingError
from stapes.server import worker
from stapes.server.access import users
from stapes.server.admin import actions
from stapes.server.db.database import Database
from stapes.server.errors import ServerError
from stapes.server.health.watchdog import Watchdog
from stapes.server.links import mqtt
from stapes.server.mqtt_client import MqttClient
from stapes.server.notify.channels import open_channel
from stapes.server.notify.channels.base import Channel
from stapes.server.notify.channels.home_assistant import HomeAssistantChannel
from stapes.server.notify.dispatcher import Dispatcher
from stapes.server.settings import Settings
from stapes.server.web.app import create_app
from stapes.util.urls import tls_context

log = logging.getLogger(__name__)


def serve(settings: Settings, attached: Sequence[Path] = (), listener: socket.socket | None = None) -> None:
    """Run until a signal comes. `attached` are a classifier and weights for all sensors."""
    outlets: list[Channel] = [open_channel(address) for address in settings.notify]
    link = _link(settings, settings.mqtt) if settings.mqtt else None
    _check_certificate(settings)
    _check_client_certificate(settings)
    stopping = threading.Event()
    with ExitStack() as stack:
        listener = stack.enter_context(listener or listening(settings))
        database = stack.enter_context(Database.open(settings.data, settings.database))
        uplinks = _uplink_links(settings, database.identity)
        for path in attached:
            actions.attach(database, Archive.load(path), path.name)
        _greet(settings, listener, users.ensure_first_user(database, settings.first_password))

        worker.start_logging()

        def in_background(work: Callable[[threading.Event], None]) -> None:
            thread = threading.Thread(target=work, args=[stopping], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(stopping.set)

        if link:
            outlets.append(HomeAssistantChannel(link, database))
            mqtt.listen_to_sensors(link, database)
            stack.callback(link.stop)
        for uplink, topic in uplinks:
            stack.callback(uplink.stop)
            stack.callback(mqtt.listen_to_uplinks(uplink, topic, database, settings.enrol_fport, stopping))
            stack.callback(stopping.set)
        dispatcher = Dispatcher(database, outlets, settings.public_url, _own_url(settings, listener))
        watchdog = Watchdog(database, dispatcher.announce)
        in_background(dispatcher.run)
        in_background(watchdog.run)
        in_background(lambda stopping: worker.supervise(settings, stopping))
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # Uvicorn raises it again when it is done.
        server = uvicorn.Server(_config(database, settings, watchdog))
        _collect_garbage_seldom()
        server.run([listener])


def _collect_garbage_seldom() -> None:
    """By default, Python searches the waiting requests and all that was imported, again and again."""
    gc.freeze()
    gc.set_threshold(3_000)


def _config(database: Database, settings: Settings, watchdog: Watchdog) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(database, settings, watchdog),
        log_config=None,
        access_log=False,  # An address may hold a phone's token.
        server_header=False,
        ws="none",
        forwarded_allow_ips=list(settings.proxies),
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.key,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=10,
    )


def listening(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2_048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ServerError(f"cannot listen on {settings.host}, port {settings.port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _check_certificate(settings: Settings) -> None:
    if settings.certificate is None:
        if settings.key is not None:
            raise SettingError("--key needs --certificate")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.certificate, settings.key, "")
    except OSError as error:
        raise SettingError(
            f"cannot use {settings.certificate} and its key (PEM, with no password): {error.strerror}"
        ) from None


def _check_client_certificate(settings: Settings) -> None:
    urls = filter(None, (settings.mqtt, settings.chirpstack, *settings.things_stack))
    is_encrypted = any(url.strip().lower().startswith("mqtts:") for url in urls)
    if (settings.mqtt_cert or settings.mqtt_key) and not is_encrypted:
        raise SettingError("a client certificate needs a broker whose address begins with mqtts://")


def _link(settings: Settings, url: str, client_id: str = "") -> MqttClient:
    return MqttClient(
        url, lambda: tls_context(settings.mqtt_ca, settings.mqtt_cert, settings.mqtt_key), client_id
    )


def _uplink_links(settings: Settings, identity: str) -> list[tuple[MqttClient, str]]:
    links = [(_link(settings, url), mqtt.THINGS_STACK_TOPIC) for url in settings.things_stack]
    if settings.chirpstack:
        # The same after a restart, so that the broker hands over what came meanwhile, and no other server's.
        place = repr((socket.gethostname(), settings.data.resolve(), settings.host, settings.port))
        client_id = f"stapes{identity}{hashlib.sha256(place.encode()).hexdigest()[:8]}"
        links.append((_link(settings, settings.chirpstack, client_id), mqtt.CHIRPSTACK_TOPIC))
    return links


def _own_url(settings: Settings, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    shown = socket.gethostname() if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    return f"http{'s' * bool(settings.certificate)}://{shown}:{port}"


def _greet(settings: Settings, listener: socket.socket, drawn_password: str | None) -> None:
    print(f"Stapes is at {_own_url(settings, listener)}")
    file = settings.data / users.FIRST_PASSWORD_FILE
    if drawn_password and sys.stdout.isatty():  # Anything but a terminal may be a log.
        print(f"Log in as {users.FIRST_USER} with the password {drawn_password}, which is also in {file}")
    elif file.exists():
        print(f"Log in as {users.FIRST_USER} with the password in {file}")
    sys.stdout.flush()
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback and not settings.certificate:
        log.warning("passwords and tokens cross the network unencrypted: give --certificate, or use a proxy")
