"""The entry point: finds the command, and turns every failure into a message and a status."""

import functools
import gc
import os
import sys
import warnings

import click

from cveval.base.gc_pause import collector_paused
from cveval.base.version import __version__
from cveval.cli.commands import COMMANDS
from cveval.cli.help import GroupedCommand
from cveval.errors import InputError, InputWarning, without_secrets
from cveval.jit.registry import compile_listeners

BAD_INPUT = 2
OWN_FAULT = 3
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with collector_paused():
            return GroupedCommand(COMMANDS[cmd_name])

    def invoke(self, ctx: click.Context) -> object:
        # Caught here, since click would give both the status of a failed gate.
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            vars(error)["message"] = without_secrets(error.message)
            raise
        except KeyboardInterrupt:
            _say("interrupted")
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(PIPE_CLOSED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cveval")
def cveval() -> None:
    """Score computer-vision models, exactly and fast.

    Exit status: 0 scored, 1 a gate failed, 2 bad input or usage, 3 a fault in cveval.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit."""
    compile_listeners[:] = [_announce_compiling]
    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        # A saved result brings the warnings that its analysis may give again.
        say_once = functools.cache(_say)
        warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
        try:
            # On Windows click expands wildcards, but a script's arguments must reach it as typed.
            is_run = sys.argv[1:2] == ["run"]
            cveval.main(arguments, prog_name="cveval", windows_expand_args=not is_run)
        except InputError as error:
            _say(f"error: {error}")
        except OSError as error:
            _say(f"error: {error.filename or 'output'}: {error.strerror or error}.")
            _discard_output()
        except MemoryError:
            _say("error: out of memory. Try fewer --threads, or score the input in parts.")
        except Exception:
            # Python would give it the status of a failed gate.
            import traceback

            _say(f"{traceback.format_exc()}error: this is a fault in cveval. Please report it.")
            sys.exit(OWN_FAULT)
        finally:
            compile_listeners.clear()
            if arguments is None:
                # The process is about to end, so its last collection would be wasted time.
                gc.freeze()
        sys.exit(BAD_INPUT)


def _announce_compiling(why: str) -> None:
    """Say once, when the first kernel has to be compiled, why this run is slow."""
    compile_listeners.clear()
    _say(f"Compiling for this machine, since {why}. Later runs reuse the code.")


def _say(message: str) -> None:
    from cveval.base.text import printable

    try:
        click.echo("\n".join(map(printable, without_secrets(message).split("\n"))), err=True)
    except OSError:
        # With nowhere to say it, the status must tell.
        _discard_output()


def _discard_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes at exit."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
