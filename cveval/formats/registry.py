"""The table of annotation formats. It imports no reader and no NumPy, so that `--help` is quick."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from cveval.base.lazy import imported
from cveval.base.options import ARROW_EXTENSIONS


class Format(NamedTuple):
    """How to recognise the files of a format, and what reads them."""

    # The values of gt_format and pred_format that choose it.
    names: tuple[str, ...]
    extensions: tuple[str, ...]
    # From the files and a `ReadContext` to `Annotations`. One in this package is "module:function".
    read: Callable[..., Any] | str
    # A regular expression that is found in the start of such a file, if any tells.
    mark: str | None = None
    # The one side that it can hold, if not both.
    only: Literal["gt", "pred"] | None = None
    # What it is called in the root folder of a data set.
    inside: tuple[str, ...] = ()
    # The protocol that such ground truth is scored by, unless its reader or the caller says.
    protocol: str | None = None
    # Whether it describes several splits, for the option `split` to choose from.
    has_splits: bool = False

    # The columns of `Annotations` that it can be asked for, as a geometry's `column` names them.
    columns: tuple[str, ...] = ("boxes", "quads", "masks", "keypoints")
    # What reads it where a caller has loaded it already, as dicts and lists.
    read_loaded: Callable[..., Any] | str | None = None


def reader(read: Callable[..., Any] | str) -> Callable[..., Any]:
    """Import a function of the table, if it is given by its name."""
    return imported(f"{__package__}.{read}") if isinstance(read, str) else read


_ARROW = "arrow_boxes:read_arrow_boxes"
_JSON = r"\A\s*[{\[]"
_LABELME = (
    r'(?s)\A\s*\{(?!.*"(images|annotations|categories)"\s*:\s*\[)'
    r'(.*"shapes"\s*:|(?!.*"category_id").*"image(Data|Path)"\s*:)'
)
# JSON Lines with an image on each: Hugging Face's metadata.jsonl, or torchvision's outputs.
_IMAGE_LINES = (
    r'\A\s*\{(?!.*"images"\s*:)(?=.*"(file_name|image_id)"\s*:)'
    r'(.*"objects"\s*:\s*\[?\s*\{.*"bbox"|(?=.*"labels"\s*:\s*\[).*"boxes"\s*:\s*\[)'
)
# `dispatch` shows the start of any Parquet or Arrow file as this.
ARROW_MARK = "PAR1\x15"
_CVAT = r"\A\s*(<[?!][^>]*>\s*)*<(\w+:)?annotations\b"
_BOX_HEADER = r"(?i)\b(x_?min|x1|left|width|w)\W*[,;\t]\W*[a-z]"
_NUMBERS = r"(?:[-+]?[\d.][\d.e+-]*[ \t,;]+)"
# A header line, or eight numbers and a name. DOTA's results are told by the names of their files.
_DOTA_LABELS = (
    rf"(?im)^[ \t]*(imagesource:|gsd:|{_NUMBERS}{{8,16}}(?!difficult|nan|inf)[\"']?[^\W\d])"
)

# A file goes to the first entry whose mark it has, and failing that to the last with its extension.
FORMATS = [
    Format(("parquet",), ARROW_EXTENSIONS, _ARROW, rf"\A{ARROW_MARK}"),
    Format(("labelme",), (".json",), "labelme:read_labelme", _LABELME),
    Format(("parquet",), (".jsonl",), _ARROW, _IMAGE_LINES, inside=("metadata.jsonl",)),
    # It has no mark, since COCO files may list videos too. What COCO's reader refuses comes here.
    Format(
        ("ytvis",),
        (".json", ".jsonl"),
        "ytvis:read_ytvis",
        columns=("tracks", "boxes", "masks"),
        read_loaded="ytvis:read_videos",
    ),
    Format(
        ("coco",),
        (".json", ".jsonl"),
        "coco_json:read_coco",
        _JSON,
        read_loaded="coco_json:read_one",
    ),
    Format(("yolo",), (), "coco_json:read_by_stems", _JSON, only="pred"),
    Format(("cvat",), (".xml",), "cvat:read_cvat", _CVAT),
    Format(
        ("voc",),
        (".xml",),
        "voc_xml:read_voc_xml",
        r"\A\s*<",
        inside=("Annotations",),
        protocol="voc12",
    ),
    Format(
        ("dota",),
        (".txt",),
        "dota:read_dota_labels",
        _DOTA_LABELS,
        inside=("labelTxt",),
        protocol="dota",
    ),
    Format(("dota",), (".txt",), "dota:read_dota_results", only="pred"),
    Format(("voc",), (".txt",), "voc_results:read_voc_results", only="pred"),
    Format(("csv",), (".csv", ".tsv"), "csv_boxes:read_csv_boxes", _BOX_HEADER),
    Format(
        ("yolo",),
        (".yaml", ".yml"),
        "yolo_dataset:read_yolo_dataset",
        r"(?m)^(names|nc|val|validation)\s*:",
        only="gt",
        inside=("data.yaml", "data.yml", "dataset.yaml", "dataset.yml"),
        has_splits=True,
    ),
    Format(("text-score-last",), (".txt",), "text_files:read_labels", None, "pred", ("labels",)),
    Format(("yolo", "text"), (".txt",), "text_files:read_labels", inside=("labels",)),
]


def format_names(side: str | None = None) -> list[str]:
    """List the choices of gt_format, of pred_format, or of either."""
    return sorted({name for e in FORMATS if not side or e.only in (None, side) for name in e.names})
