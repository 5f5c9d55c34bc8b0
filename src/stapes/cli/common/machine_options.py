"""The options that describe a machine. `Machine.from_options` takes their values, in this order."""

from typing import Annotated

import typer

_PANEL = "Naming the part"

Rpm = Annotated[
    float | None,
    typer.Option(
        "--rpm", metavar="RPM", help="The shaft's speed, in turns a minute.", rich_help_panel=_PANEL
    ),
]
BearingOption = Annotated[
    str | None,
    typer.Option(
        "--bearing",
        metavar="BALLS,BALL_MM,PITCH_MM[,DEGREES]",
        help="Balls in a row, their diameter, the pitch diameter, and the contact angle.",
        rich_help_panel=_PANEL,
    ),
]
Vanes = Annotated[
    int | None,
    typer.Option("--vanes", metavar="N", help="Vanes or blades on that shaft.", rich_help_panel=_PANEL),
]
Teeth = Annotated[
    int | None,
    typer.Option("--teeth", metavar="N", help="Teeth of the gear on that shaft.", rich_help_panel=_PANEL),
]
