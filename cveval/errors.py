"""What cveval raises and warns with."""

import os
import re
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep
HIDDEN = "***"
# A web address may hold a token alone, where Azure's stores have the name of a container. A
# password may hold a space or a slash, but what follows a port, a drive or a chain's "::" is none.
LOGIN = (
    r"(?<=://)(?:(?:(?<=http://)|(?<=https://)|(?=\?))[^/\s]*"
    r"|[^/\s:\[]*:(?![\s:\\]|\d*/)(?:[^/\n]*|\S{0,200}?))@"
)
# It may be a signature. The punctuation after it belongs to the message.
_QUERY = r"""(://[^\n?]{0,2000}\?)[\w%]\S*?(?=['")]*[:,.]?(?:\s|$))"""


def without_secrets(text: str) -> str:
    """Hide the login and the query of each URL in a text that people may pass on."""
    if "://" not in text:
        return text
    return re.sub(_QUERY, rf"\1{HIDDEN}", re.sub(LOGIN, f"{HIDDEN}@", text))


class _Message(Exception):
    """It ends up in logs, so it never holds the secret of a URL."""

    def __init__(self, *texts: object) -> None:
        super().__init__(*(without_secrets(one) if isinstance(one, str) else one for one in texts))


class InputError(_Message, ValueError):
    """The input cannot be scored. The message names the place, the cause and the remedy."""


class InputWarning(_Message, UserWarning):
    """The input was scored as given, but is probably not what its author meant."""


def warn(messages: Iterable[str]) -> None:
    """Issue each message as an `InputWarning` that points at the caller's own line."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        # `untraced` calls through this module.
        or frame.f_globals.get("__name__") == "torch._dynamo.eval_frame"
    ):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=level)


def brief(value: Any, limit: int = 60) -> str:
    """The repr of a value from the input, cut to fit in a message."""
    text = repr(value.tolist() if hasattr(value, "tolist") else value)
    # Once it is cut, a password could not be told from a host.
    text = without_secrets(text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def some(values: Iterable[Any], limit: int = 5) -> str:
    """List the first few values, and say how many more there are."""
    values = list(values)
    shown = ", ".join(brief(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit} more"


def check_choice(option: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse an option whose value is not one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} is {brief(value)}, but must be one of {', '.join(choices)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}). "
            f"Install it with: pip install 'cveval[{extra}]'"
        ) from None
