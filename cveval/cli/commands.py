"""The table of commands."""

import click

from cveval.base.lazy import LazyTable
from cveval.running.tasks import TASKS

# Each is the `command` of the module of that name. Those modules import the library only when
# they run, so that `--help` is instant.
COMMANDS = LazyTable[click.Command](
    {
        name: f"cveval.cli.{name}:command"
        for name in (*TASKS, "explain", "compare", "show", "run", "warmup")
    }
)
