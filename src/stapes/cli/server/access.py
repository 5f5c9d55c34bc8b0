"""`stapes access`: who may read, steer and feed a server."""

import sys
from typing import Annotated, Literal

import typer

from stapes.cli.common.output import note, say
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, Name, opened
from stapes.errors import SettingError

access = typer.Typer(help="Manage a server's users and tokens.", no_args_is_help=True)


@access.command()
def token(
    name: Name,
    scope: Annotated[Literal["read", "admin", "lorawan"], typer.Option(help="What it allows.")] = "read",
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Print a new token for a program. It is shown only now."""
    with opened(data, database) as db:
        from stapes.server.access.tokens import add_token

        with db.write() as connection:
            text = add_token(connection, name, scope)
    say(text)


@access.command()
def user(
    name: Name,
    scope: Annotated[
        Literal["read", "admin"] | None, typer.Option(help="What the user may do. A new one needs it.")
    ] = None,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Add a user, or set a new password. It is asked for, or read from standard input."""
    with opened(data, database) as db:
        from stapes.server.access.users import FIRST_USER, scope_of, set_password

        before = scope_of(db, name)
        if not (before or scope or name == FIRST_USER):
            raise SettingError(f"no user is called {name}: to add one, give --scope read or --scope admin")
        if sys.stdin.isatty():
            password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        else:
            password = sys.stdin.readline()
        set_password(db, name, password, scope)
    role = "a reader" if (scope or before) == "read" else "an admin"
    note(f"{name} has that password, and is {role}" if before else f"Added {name}, as {role}")


@access.command("list")
def list_access(data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """List the users, and the tokens that work."""
    with opened(data, database) as db, db.read() as connection:
        from stapes.server.access.tokens import list_tokens
        from stapes.server.access.users import list_users

        for row in list_users(connection):
            say(f"user                {row.scope:8} {row.name}")
        for row in list_tokens(connection):
            if row.revoked_at is None:
                say(f"token {row.id}  {row.scope:8} {row.sensor or row.name}")


@access.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID")],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """End a token at once."""
    with opened(data, database) as db, db.write() as connection:
        from stapes.server.access.tokens import revoke_token

        revoke_token(connection, token_id)


@access.command()
def remove(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Remove a user, and end their sessions."""
    with opened(data, database) as db:
        from stapes.server.access.users import remove_user

        remove_user(db, name)
