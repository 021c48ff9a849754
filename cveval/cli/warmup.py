"""`cveval warmup`."""

import time
from importlib import import_module

import click

# What each task calls: a module's `warm_up`, and its arguments.
_TASKS = {
    "bbox": ("detection.warmup", "bbox"),
    "segm": ("detection.warmup", "segm"),
    "keypoints": ("detection.warmup", "keypoints"),
    "formats": ("io.formats.warmup",),
    "masks": ("segmentation.warmup",),
    "contours": ("segmentation.warmup", "contours"),
    "classify": ("classification",),
    "analysis": ("analysis.warmup",),
}


@click.command("warmup")
@click.argument("tasks", nargs=-1, type=click.Choice(list(_TASKS)))
def command(tasks: tuple[str, ...]) -> None:
    """Compile the kernels ahead of use, for all tasks or for some.

    Run it once after installing, or while building an image. NUMBA_CACHE_DIR sets where the
    compiled code is kept.
    """
    for task in tasks or _TASKS:
        module, *arguments = _TASKS[task]
        start = time.perf_counter()
        import_module(f"cveval.{module}").warm_up(*arguments)
        click.echo(f"{task}: ready ({time.perf_counter() - start:.1f} s)", err=True)
