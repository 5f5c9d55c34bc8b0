"""`stapes serve`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl
from stapes.errors import SettingError
from stapes.server.settings import DEFAULT_PORT, Settings, Tiles
from stapes.util.extras import require_extra
from stapes.util.urls import Address


def _address(text: str, envvar: str) -> Any:
    return typer.Option(metavar="URL", envvar=envvar, help=text)


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def serve(
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 listens on every network.")] = Settings.host,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535)] = DEFAULT_PORT,
    certificate: Annotated[Path | None, _file("Serve HTTPS with this PEM certificate chain.")] = None,
    key: Annotated[Path | None, _file("The certificate's private key.")] = None,
    public_url: Annotated[
        str | None, _address("How others reach the server, for links to it.", "STAPES_PUBLIC_URL")
    ] = None,
    proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="A reverse proxy's address or network, if not this machine."),
    ] = None,
    notify: Annotated[
        list[str] | None, _address("Tell of alarms by e-mail, chat or ntfy. Repeatable.", "STAPES_NOTIFY")
    ] = None,
    webhook: Annotated[list[str] | None, _address("Post alarms here. Repeatable.", "STAPES_WEBHOOK")] = None,
    mqtt: Annotated[
        str | None, _address("A broker for sensors, alarms and Home Assistant.", "STAPES_MQTT")
    ] = None,
    chirpstack: Annotated[str | None, _address("ChirpStack's broker.", "STAPES_CHIRPSTACK")] = None,
    things_stack: Annotated[
        list[str] | None, _address("The Things Stack's broker. Repeatable.", "STAPES_THINGS_STACK")
    ] = None,
    mqtt_ca: Annotated[Path | None, _file("The authority behind your own brokers' certificates.")] = None,
    mqtt_cert: Annotated[
        Path | None, _file("A PEM client certificate, for brokers that ask for one.")
    ] = None,
    mqtt_key: Annotated[Path | None, _file("Its private key, unless that is in the same file.")] = None,
    enrol_fport: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=223, help="A LoRaWAN device that sends here becomes a sensor."),
    ] = None,
    tiles: Annotated[
        str | None, _address("The map's background, such as https://HOST/{z}/{x}/{y}.png.", "STAPES_TILES")
    ] = None,
    tiles_credit: Annotated[
        str, typer.Option(metavar="TEXT", envvar="STAPES_TILES_CREDIT", help="The attribution for the tiles.")
    ] = "",
    classifier: Annotated[Path | None, _file("Name the sounds of all sensors with this model.")] = None,
    weights: Annotated[list[Path] | None, _file("A learned codec's weights. Repeatable.")] = None,
) -> None:
    """Store sensors' packets, watch their machines, name their sounds, and show the fleet."""
    require_extra("server", "stapes serve")
    from stapes.cli.server.data_folders import serving, tell_if_new
    from stapes.server import run

    settings = Settings(
        data=data,
        database=database,
        host=host.strip().strip("[]") or Settings.host,
        port=port,
        certificate=certificate,
        key=key,
        public_url=public_url and public_site(public_url),
        proxies=(*Settings.proxies, *(proxy or ())),
        notify=(*(notify or ()), *(webhook or ())),
        mqtt=mqtt,
        chirpstack=chirpstack,
        things_stack=tuple(things_stack or ()),
        mqtt_ca=mqtt_ca,
        mqtt_cert=mqtt_cert,
        mqtt_key=mqtt_key,
        enrol_fport=enrol_fport,
        tiles=Tiles.checked(tiles, tiles_credit) if tiles else None,
        first_password=os.environ.get("STAPES_ADMIN_PASSWORD"),
    )
    if not database:
        tell_if_new(data)
    with serving(data):
        run.serve(settings, [*(weights or ()), *filter(None, [classifier])])


def public_site(url: str) -> str:
    with suppress(SettingError):
        address = Address.parse(url, "--public-url", ("https", "http"))
        if not (address.has_path or address.user):
            return address.site
    raise SettingError("--public-url takes a site with no path, such as https://stapes.example.org")
