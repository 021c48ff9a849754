"""A result as one HTML page. This needs the extra `report`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cveval.base.aliases import PathLike
from cveval.base.atomic import write_bytes
from cveval.base.options import whole
from cveval.base.threads import thread_count
from cveval.errors import InputError, import_extra
from cveval.io.given import takes_files
from cveval.io.paths import exists, is_folder
from cveval.results.result import Result

if TYPE_CHECKING:
    from cveval.analysis.groups import By


@takes_files
def write_report(
    result: Result,
    path: PathLike,
    *,
    images: PathLike | None = None,
    by: "By | None" = None,
    report_images: int | None = None,
    threads: int | None = None,
) -> None:
    """Write one page that holds everything it shows, and so works offline.

    Parameters
    ----------
    result
        Any result. One from an evaluator has no boxes left, so its page has no error analysis.
    path
        The file, which is replaced whole or not at all.
    images
        The folder of the photographs, to draw the objects on. They are found by name.
    by
        Show slices, and filter by them. As for `slices`.
    report_images
        How many images, sequences or samples get pictures. By default from 12 to 500, by the task.
    threads
        By default, all the cores that this process may use.

    Raises
    ------
    InputError
        If `images` is no folder, or `by` or `report_images` is not valid.

    Examples
    --------
    >>> import cveval, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     write_report(cveval.evaluate_masks([[0, 1]], [[0, 0]]), path)
    ...     "mIoU" in path.read_text("utf-8")
    True
    """
    folder = None if images is None else os.fspath(images)
    check_ready(folder, strict=True)
    count = None if report_images is None else whole("report_images", report_images, 0)
    if by is not None:
        from cveval.analysis.slices import with_slices

        result = with_slices(result, by, threads)
    write_bytes(
        path, render(result, folder, threads, count=count).encode(errors="backslashreplace")
    )


def check_ready(photographs: str | None, strict: bool = False) -> None:
    """Refuse before the work. Unless `strict`, `photographs` may be a file of image sizes."""
    for module in ("jinja2", "matplotlib", "cv2"):
        import_extra(module, "report")
    if photographs is not None and not (is_folder if strict else exists)(photographs):
        raise InputError(f"{photographs}: there is no such folder of images. Check the path.")


def render(
    result: Result,
    photographs: str | None,
    threads: int | None,
    failures: Sequence[str] = (),
    count: int | None = None,
) -> str:
    """The text of the page. `failures` are those of the gates, and `count` is of its images."""
    from cveval.report.page import page

    return page(result, photographs, thread_count(threads), failures, count)
