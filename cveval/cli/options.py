"""Flags that several commands share."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import click

from cveval.base.options import Missing
from cveval.io.paths import exists

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]


class Separated(click.ParamType):
    """A list written with commas, such as 1,10,300."""

    def __init__(self, member: Callable[[str], object], name: str) -> None:
        self.member, self.name = member, name

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> object:
        if not isinstance(value, str):
            return value
        try:
            return [self.member(part.strip()) for part in value.split(",")]
        except ValueError:
            self.fail(f"{value!r} is not of the form {self.name}", param, ctx)


def stack(*decorators: Decorator) -> Decorator:
    """Combine click decorators, so that the help lists them in this order."""

    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def names_or_file(ctx: click.Context, param: click.Parameter, text: str | None) -> object:
    """The callback of a flag that takes a file, or names written with commas."""
    if text is None or "," not in text or exists(text):
        return text
    return [name.strip() for name in text.split(",")]


def given(options: Mapping[str, object]) -> dict[str, Any]:
    """The options that the user set. The library holds the defaults of the others."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


missing_option = click.option(
    "--missing",
    type=click.Choice(get_args(Missing)),
    help="What to do with an image that has no prediction. Default: error.",
)
pairing_options = stack(
    click.option("--image-set", metavar="FILE", help="Score only the images that this file lists."),
    missing_option,
    click.option("--gt-suffix", metavar="TEXT", help="What ends GT's names. Default: inferred."),
    click.option("--pred-suffix", metavar="TEXT", help="The same for PRED."),
)
resize_option = click.option(
    "--resize", is_flag=True, help="Scale predictions to their ground truth's size."
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="Threads to use. Default: all usable cores."
)
