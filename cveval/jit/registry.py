"""The lists through which the decorators and the command line reach the compiler."""

from collections.abc import Callable
from typing import Any

# Each is told why, before a kernel is compiled. The command line uses this to say so.
compile_listeners: list[Callable[[str], None]] = []
# Functions that kernels may call and Numba has yet to hear of, each with whether to inline it.
pending_helpers: list[tuple[Callable[..., Any], bool]] = []
