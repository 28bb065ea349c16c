"""The commands that back up, restore, rebuild and repartition an installation."""

import typer

app = typer.Typer()
