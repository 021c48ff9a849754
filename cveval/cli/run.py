"""`cveval run`."""

import os
import subprocess
import sys

import click

from cveval.errors import InputError


@click.command(
    "run", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
def command(script: str, arguments: tuple[str, ...]) -> None:
    """Run a Python script with cveval in place of pycocotools.

    The processes that it starts are switched too. `cveval run -m MODULE` runs a module.
    """
    from cveval.compat.switch import SHIM

    if not script.startswith("-") and not os.path.exists(script):
        raise InputError(f"{script}: there is no such script. Check the path.")
    folders = filter(None, [SHIM, os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    words = [sys.executable, script, *arguments]
    if os.name == "posix":
        # The script takes over this process, so signals and the exit status are its own.
        os.execve(sys.executable, words, environment)
    sys.exit(subprocess.call(words, env=environment))
