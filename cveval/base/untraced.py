"""Keeps `torch.compile` out of our code. This never imports torch."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function) -> Function:
    """Make a function run as it is written, also when a compiled one calls it.

    The compiler would follow the call, and turn the NumPy code within into torch's operations.
    """

    @wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        # Nothing can be compiled before the compiler is imported, which takes seconds.
        if "torch._dynamo" not in sys.modules:
            return function(*given, **named)
        return sys.modules["torch"].compiler.disable(function)(*given, **named)

    return cast(Function, call)
