"""Files that cveval recognises and does not read, so that an error can say what they are."""

import re

from cveval.errors import InputError
from cveval.io.paths import is_file, read_start

_JSON = r"\A\s*[\[{].*"
_KEY = r'(?=.*"{}"\s*:)'
_FRACTION = r" (0?\.\d+|[01]|\d\.?\d*e-\d+)"
# A class, a box in fractions, and then a score or a track id.
YOLO_ROW = rf"\A\d+ 0\.\d+({_FRACTION}){{3}}( \S+){{0,2}} *(\r?\n|\Z)"


def _json_with(*keys: str) -> str:
    return r"\A(?=\s*[\[{])" + "".join(map(_KEY.format, keys))


# A mark in the start of a file, what the file then is, and what its own tool can do about it.
_FOREIGN = [
    (
        r"\APK\x03\x04.*(xl/|\[Content_Types\]|opendocument)|\A\xd0\xcf\x11\xe0",
        "a workbook",
        "Save the sheet as CSV.",
    ),
    (
        r"\APK\x03\x04.*data\.pkl",
        "a file of torch.save",
        "Load it, and pass what it holds in Python.",
    ),
    (r"\APK\x03\x04.{26}[^\0]*?\.npy", "an .npz file", "Load it, and pass its arrays in Python."),
    (r"\A\x80[\x02-\x05]", "a pickle", "Load it, and pass what it holds in Python."),
    (r"\A\x93NUMPY", "a .npy file", "Load it, and pass the array in Python."),
    (r"\AMATLAB \d", "a MATLAB file", "Load it with scipy.io.loadmat, and pass its arrays."),
    (r"\A\x89HDF", "an HDF5 file", "Load it, and pass its arrays or its data frame in Python."),
    (r"\ASQLite format", "an SQLite database", "Export the table as CSV or Parquet."),
    (r"\A(ORC\W|Obj\x01)", "an ORC or Avro table", "Write it as Parquet."),
    (r"\A.{12}\n.{1,4}\n.*image/", "a TFRecord file", ""),
    (
        r"\A(Rar!|7z\xbc\xaf|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY)",
        "a RAR, 7z, Zstandard, xz or bzip2 file",
        "Unpack it.",
    ),
    (r"\Aversion https://git-lfs", "a pointer of Git LFS", "Fetch the file with git lfs pull."),
    (
        _json_with("(from_name|completed_by|rectanglelabels|polygonlabels)"),
        "Label Studio's own JSON",
        "In Label Studio, choose Export and then COCO, and give the result.json of that export.",
    ),
    (_json_with("box2d"), "the JSON of BDD100K or Scalabel", "Scalabel's to_coco converts it."),
    (_json_with("gtboxes"), "CrowdHuman's ODGT", ""),
    (
        _json_with("(shape_attributes|_via_settings)"),
        "the JSON of the VGG Image Annotator",
        "It can export COCO.",
    ),
    (
        _json_with("(geometryType|exterior)", "classTitle"),
        "Supervisely's JSON",
        "It can export COCO.",
    ),
    (
        _json_with("categories", "label", "items") + "|" + _json_with("dm_format_version"),
        "Datumaro's JSON",
        "datum convert writes other formats.",
    ),
    (_json_with("annotations", "label", "coordinates"), "Create ML's JSON", ""),
    (_json_with("data_row", "external_id"), "an export of Labelbox", ""),
    (_json_with("source-ref"), "a manifest of SageMaker Ground Truth", ""),
    (
        _json_with("imgHeight", "objects", "polygon"),
        "Cityscapes' polygons",
        "Score its labelIds images with cveval masks.",
    ),
    (_json_with("filepath", "_cls"), "FiftyOne's JSON", "Its export() writes other formats."),
    (
        r"<HRSC_Image>",
        "HRSC2016's XML",
        "mmrotate and the DOTA devkit convert it to DOTA's labels.",
    ),
    (r"<sequence\b.*<target_list>", "UA-DETRAC's XML", ""),
    (r"\A\d+ -?\d+ [A-Z]\w+( -?[\d.]+){14}", "KITTI's tracking format", ""),
    (r"\A[A-Z]\w+ -?[\d.]+ -?\d( -?[\d.]+){12,13} *\r?\n", "KITTI's label format", ""),
]
# These are read for detection, and not for tracking.
FOREIGN_TO_TRACKING = [
    (r"<annotations\b.*<(track|version)\b", "CVAT's XML", "In CVAT, export the task as MOT 1.1."),
    (YOLO_ROW, "YOLO text, with a file for each frame", "Its boxes are fractions of the image."),
    (_JSON + '"', "JSON", ""),
    (r"\A\s*<", "XML", ""),
]


def foreign_error(
    path: str, wanted: str, more: list[tuple[str, str, str]] | None = None
) -> InputError | None:
    """Give the error for a file of a known kind. `wanted` says what is read in its place."""
    head = read_start(path, 1 << 13).decode("latin-1") if is_file(path) else ""
    for mark, kind, remedy in _FOREIGN + (more or []):
        if re.search(mark, head.removeprefix("\xef\xbb\xbf"), re.DOTALL):
            advice = f"{remedy} " if remedy else ""
            return InputError(
                f"{path}: this is {kind}, which is not read here. {advice}Give {wanted}."
            )
    return None
