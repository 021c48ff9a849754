"""Compiles the kernels that read text and XML."""

from cveval.io.formats.common.text_rows import scan_files
from cveval.io.formats.voc_scan import scan_pages


def warm_up() -> None:
    scan_files([""], [b"dog 1 2 3 4"])
    scan_pages([""], [b"<annotation/>"])
