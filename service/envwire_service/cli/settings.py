"""Declares `serve`'s flags, each of which is also an ENVWIRE_* variable."""

import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_T = TypeVar("_T")


def setting(flag: str, **attributes: Any) -> Decorator:
    variable = f"ENVWIRE_{flag.removeprefix('--').replace('-', '_').upper()}"
    return click.option(flag, envvar=variable, show_envvar=True, **attributes)


def path_setting(flag: str, metavar: str, description: str) -> Decorator:
    return setting(flag, type=click.Path(path_type=Path), metavar=metavar, help=description)


def together(*settings: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(settings):
            command = each(command)
        return command

    return decorate


def take(values: dict[str, Any], kind: type[_T]) -> _T:
    """Move the values that a dataclass has fields for into an instance of it."""
    return kind(**{field.name: values.pop(field.name) for field in fields(kind)})  # type: ignore[arg-type]


def finite(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value
