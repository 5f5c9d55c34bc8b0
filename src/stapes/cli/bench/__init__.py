"""`stapes bench`: compare codecs by what a task makes of them."""

import typer

from stapes.cli.bench import classify, detect, lives, quality

app = typer.Typer(help="Compare codecs by what a task makes of them.", no_args_is_help=True)
app.command()(detect.detect)
app.command()(lives.lives)
app.command()(classify.classify)
app.command()(quality.quality)
