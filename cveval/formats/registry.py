"""The table of annotation formats. A reader's module is imported when a file needs it."""

from collections.abc import Callable
from importlib import import_module
from typing import Literal, NamedTuple, TypeAlias

from cveval.annotations.columns import Annotations
from cveval.formats.common.context import Files, ReadContext

Read: TypeAlias = Callable[[Files, ReadContext], Annotations]


class Format(NamedTuple):
    """How to recognise the files of a format, and what reads them."""

    # The values of gt_format and pred_format that choose it.
    names: tuple[str, ...]
    extensions: tuple[str, ...]
    # The function, or "module:function" for one in this package.
    read: Read | str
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

    def reader(self) -> Read:
        if not isinstance(self.read, str):
            return self.read
        module, function = self.read.split(":")
        found: Read = getattr(import_module(f"{__package__}.{module}"), function)
        return found


_JSON = r"\A\s*[{\[]"
_LABELME = (
    r'(?s)\A\s*\{(?!.*"(images|annotations|categories)"\s*:\s*\[)'
    r'(.*"shapes"\s*:|(?!.*"category_id").*"image(Data|Path)"\s*:)'
)
_LABEL_STUDIO = r'(?s)\A\s*\[.*"(from_name|completed_by|rectanglelabels|polygonlabels)"\s*:'
_CVAT = r"\A\s*(<[?!][^>]*>\s*)*<(\w+:)?annotations\b"
_BOX_HEADER = r"(?i)\b(x_?min|x1|left|width|w)\W*[,;\t]\W*[a-z]"
_NUMBERS = r"(?:[-+]?[\d.][\d.e+-]*[ \t,;]+)"
# A header line, or eight numbers and a name. DOTA's results are told by the names of their files.
_DOTA_LABELS = (
    rf"(?im)^[ \t]*(imagesource:|gsd:|{_NUMBERS}{{8,16}}(?!difficult|nan|inf)[\"']?[^\W\d])"
)

# A file goes to the first entry whose mark it has, and failing that to the last with its extension.
FORMATS = [
    Format(("labelme",), (".json",), "labelme:read_labelme", _LABELME),
    Format((), (".json",), "foreign:refuse_label_studio", _LABEL_STUDIO),
    Format(("coco",), (".json",), "coco_json:read_coco", _JSON),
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
        only="gt",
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
    Format(
        ("yolo", "text", "text-score-last"),
        (".txt",),
        "text_files:read_labels",
        inside=("labels",),
    ),
]


def format_names() -> list[str]:
    """The choices of gt_format and pred_format."""
    return sorted({name for entry in FORMATS for name in entry.names})
