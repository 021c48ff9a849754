"""`cveval warmup`."""

import time

import click

_BOXES = {"boxes", "cells", "curves", "groups", "json_names", "json_records", "matching", "sorting"}
_LABELS = {"inflate", "label_runs", "label_sums", "lzw", "png", "png_pairs"}
# The modules of `cveval.kernels` that each task uses. One that none names is compiled for all.
_TASKS = {
    "bbox": _BOXES,
    "segm": _BOXES | {"instance_masks", "json_shapes", "mask_codec"},
    "keypoints": _BOXES | {"json_shapes", "keypoints"},
    "obb": _BOXES | {"json_shapes", "quads"},
    "tracks": _BOXES | {"instance_masks", "json_lists", "json_shapes", "mask_codec", "mask_tracks"},
    "formats": {"plain_xml", "sorting", "text_rows"},
    "masks": _LABELS | {"assignment", "components", "levels"},
    "contours": _LABELS | {"contours"},
    "classify": {"class_scores", "sorting"},
    "restore": {"png", "ssim"},
    "vos": {"inflate", "png", "video_masks"},
    "analysis": _BOXES | {"nearest"},
    "tracking": {"assignment", "boxes", "mot_rows", "sorting"}
    | {"track_json", "track_matching", "track_overlaps"},
}


@click.command("warmup", epilog="bbox segm")
@click.argument("tasks", nargs=-1, type=click.Choice(list(_TASKS)))
def command(tasks: tuple[str, ...]) -> None:
    """Compile the kernels ahead of use, for all tasks or for some.

    It has nothing to do where the installed package holds compiled code that fits. Elsewhere, run
    it once after installing, or while building an image. NUMBA_CACHE_DIR sets where the code is
    kept.
    """
    from cveval.jit.kernel import all_kernels

    modules = {name.rpartition(".")[2]: kernels for name, kernels in all_kernels().items()}
    common = modules.keys() - set().union(*_TASKS.values())
    for task in tasks or _TASKS:
        start = time.perf_counter()
        for module in sorted(modules.keys() & _TASKS[task] | common):
            for kernel in modules[module]:
                for variant in range(len(kernel.signatures)):
                    kernel.load(variant)
        click.echo(f"{task}: ready ({time.perf_counter() - start:.1f} s)", err=True)
