"""The options of `simwarden token`."""

from typing import Annotated, Literal

import typer

from cli.options import DataDir

app = typer.Typer(
    name="token", help="Create, list and revoke API tokens, straight in PostgreSQL.", no_args_is_help=True
)

_Name = Annotated[str, typer.Argument(help="Who uses the token. The audit log shows it as the actor.")]


@app.command()
def create(
    name: _Name,
    role: Annotated[Literal["viewer", "operator", "publisher", "admin"], typer.Option(help="What it may do.")],
    data_dir: DataDir = None,
) -> None:
    """Create a token and print it. It is never shown again."""
    from cli.tokens import create_token

    create_token(name, role, data_dir)


@app.command("list")
def list_all(data_dir: DataDir = None) -> None:
    """List tokens, the active ones first."""
    from cli.tokens import list_tokens

    list_tokens(data_dir)


@app.command()
def revoke(name: _Name, data_dir: DataDir = None) -> None:
    """Revoke a token. Every API process refuses it within 2 s."""
    from cli.tokens import revoke_token

    revoke_token(name, data_dir)
