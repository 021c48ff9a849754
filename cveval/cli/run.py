"""`cveval run`."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile

import click

from cveval.errors import InputError

_UNUSED = (
    "cveval run: nothing used cveval, since the program imported none of pycocotools, "
    "faster_coco_eval, lvis and xtcocotools. Ultralytics does so only with save_json=True."
)
_PYTHON_SUFFIXES = (".py", ".pyw", ".pyc", ".pyz", ".zip")
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".bat", ".cmd", ".ps1")


@click.command(
    "run",
    epilog="train.py --epochs 10",
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
def command(script: str, arguments: tuple[str, ...]) -> None:
    """Run a Python program with cveval in place of pycocotools and its relatives.

    Those are faster_coco_eval, lvis and xtcocotools. SCRIPT is a Python file, a shell script, or
    a command such as yolo or torchrun; `cveval run -m MODULE` runs a module. The processes that it
    starts are switched too.
    """
    from cveval.compat.switch import SHIM

    words = [*_program(script), *arguments]
    folders = filter(None, [SHIM, os.environ.get("PYTHONPATH")])
    # Whichever process first imports a drop-in removes this file.
    handle, marker = tempfile.mkstemp(prefix="cveval-run-")
    os.close(handle)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(folders),
        "CVEVAL_RUN": f"{os.getpid()}:{marker}",
        "CVEVAL_RUN_UNUSED": _UNUSED,
    }
    try:
        if os.name == "posix":
            # The script takes over this process, so signals and the exit status are its own.
            os.execve(words[0], words, environment)
        # Windows gives Ctrl-C to both processes, and the script may want to save a checkpoint.
        signal.signal(signal.SIGINT, lambda *_: None)
        status = subprocess.call(words, env=environment)
    except OSError as error:
        os.remove(marker)
        remedy = "Install it again."
        if os.path.isfile(script):
            remedy = f"Name its interpreter, as in: cveval run bash {script}"
        raise InputError(f"{words[0]} cannot be run: {error.strerror}. {remedy}") from None
    if os.path.exists(marker):
        os.remove(marker)
        click.echo(_UNUSED, err=True)
    # A crash has a status above 2^31, which Python can pass on only as a negative number.
    sys.exit(status - 2**32 if status >= 2**31 else status)


def _program(script: str) -> list[str]:
    """The words that start it. A command of this environment comes before any other."""
    if os.path.isfile(script) and not _is_python(script):
        return [os.path.abspath(script)]
    is_source = os.path.isfile(script) or os.path.isfile(os.path.join(script, "__main__.py"))
    if is_source or script.startswith("-"):
        return [sys.executable, script]
    if installed := shutil.which(script, path=sysconfig.get_path("scripts")) or shutil.which(
        script
    ):
        return [installed]
    raise InputError(f"{script}: there is no such script or command. Check the path.")


def _is_python(path: str) -> bool:
    """Tell whether a file is for Python, and not a launcher or a binary that starts itself."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _PYTHON_SUFFIXES or not os.access(path, os.R_OK):
        return True
    with open(path, "rb") as stream:
        start = stream.read(256)
    if start.startswith(b"#!"):
        return b"python" in start.splitlines()[0]
    return suffix not in _SHELL_SUFFIXES and b"\0" not in start
