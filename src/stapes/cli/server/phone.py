"""`stapes phone`: the links that make volunteers' phones into sensors."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from stapes.cli.common.output import counted, note, say
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, opened
from stapes.cli.server.serve import public_site
from stapes.errors import SettingError
from stapes.util.atomic_write import replacing

app = typer.Typer(help="Make and revoke links for volunteers' phones.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The sensor as which the phones appear.")]
Tagger = Annotated[
    str | None, typer.Option(metavar="NAME_OR_FOLDER", help="The tagger for the phones of all links.")
]


@app.command()
def link(
    name: Name,
    public_url: Annotated[
        str, typer.Option(metavar="URL", envvar="STAPES_PUBLIC_URL", help="How phones reach the server.")
    ],
    qr: Annotated[Path | None, typer.Option(metavar="FILE", help="A new .png, .svg or .pdf file.")] = None,
    codec: Annotated[
        Literal["tags", "mel"],
        typer.Option(help="tags holds no sound. mel can be played, and goes as tags where speech is heard."),
    ] = "tags",
    remark: Annotated[
        str, typer.Option("--note", metavar="TEXT", help="Tells it from the sensor's other links.")
    ] = "",
    tagger: Tagger = None,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Print a new link, and draw its QR code. It is shown only now. Earlier links keep working."""
    site = public_site(public_url)
    if qr and (qr.suffix.lower() not in (".png", ".svg", ".pdf") or qr.exists()):
        raise SettingError("--qr takes a new file whose name ends in .png, .svg or .pdf")
    with opened(data, database) as db, ExitStack() as stack:
        from stapes.server.web.phone import links

        file = stack.enter_context(replacing(qr)) if qr else None  # It fails before there is a link.
        address = links.make_link(db, name, site, sound=codec == "mel", note=remark, tagger=tagger)
        say(address)
        if qr and file:
            links.qr_code(address).save(file, kind=qr.suffix[1:], scale=links.QR_SCALE, light="white")
        elif sys.stderr.isatty():
            links.qr_code(address).terminal(sys.stderr, compact=True)
        if links.is_local(site):
            note("Only this machine reaches that address. Phones need one with HTTPS.")


@app.command("list")
def list_links(data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """List the links that work. `stapes access revoke ID` ends one."""
    with opened(data, database) as db, db.read() as connection:
        from stapes.server.text import iso
        from stapes.server.web.phone import links

        for each in links.live_links(connection):
            used = f"last clip {iso(each.used_at)}" if each.used_at else "no use noted"
            name = f"{each.name} ({each.note})" if each.note else each.name
            say(f"{each.id}  {'mel' if each.takes_sound else 'tags':4}  {used:34}  {name}")


@app.command("tagger")
def install_tagger(tagger: Tagger = None, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Obtain or replace what phones download to name sounds. The first link does so by itself."""
    with opened(data, database) as db:
        from stapes.server.web.phone import tagger_files

        tagger_files.install(db, tagger)
        with db.read() as connection:
            note(f"Each phone downloads {tagger_files.download_size(connection)}, once")


@app.command()
def revoke(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Stop all of a sensor's links for good. Its clips stay."""
    with opened(data, database) as db:
        from stapes.server.web.phone import links

        note(f"Revoked {counted(links.revoke_links(db, name), 'link')}")
