"""What the commands that talk to a server share: how they find it, read flags and print."""

import re
from typing import TYPE_CHECKING, Any

import click

import envwire
from envwire_envs.json_objects import parse_object
from envwire_service import defaults

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

target_option = click.option(
    "--target",
    default=f"{defaults.HOST}:{defaults.PORT}",
    envvar="ENVWIRE_TARGET",
    show_envvar=True,
    metavar="HOST:PORT",
    help="The server's address.",
)


def json_object(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, Any]:
    try:
        return {} if text is None else parse_object(text)
    except ValueError as error:
        raise click.BadParameter(f"it is {error}.") from None


def connect(target: str) -> envwire.Client:
    return envwire.connect(target, connect_timeout=2)


def open_console() -> "Console":
    """Make a console that prints text as it is. Rich is imported here to keep `serve` quick."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def signature(tool: envwire.Tool) -> str:
    return printable(f"{tool.name}({', '.join(tool.parameters['properties'])})")


def printable(text: str) -> str:
    """Keep a bug report or a program's output from driving the terminal."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
