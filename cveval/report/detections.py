"""Truth and detections, drawn over the worst images."""

import unicodedata

import cv2
import numpy as np

from cveval.analysis.breakdown import Breakdown
from cveval.analysis.error_types import ERROR_TYPES
from cveval.annotations import rle
from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.detection.prepare import Inputs
from cveval.report import canvas
from cveval.report.canvas import Colour, Gallery, Photographs, Picture

_FOUND: Colour = (225, 220, 215)
_MISSED: Colour = (40, 185, 255)
_HIT: Colour = (130, 205, 60)
_FALSE: Colour = (85, 90, 250)
_LEGEND = {
    "ground truth, found": _FOUND,
    "ground truth, missed": _MISSED,
    "true positive": _HIT,
    "false positive": _FALSE,
}
_PICTURES, _MOST_TAGS, _LONGEST_TAG = 6, 14, 20
_FONT, _FONT_SCALE, _TAG_HEIGHT = cv2.FONT_HERSHEY_SIMPLEX, 0.5, 19
# Far outside any picture, and well within the integers that OpenCV draws with.
_FARTHEST = 1 << 14


def detection_gallery(inputs: Inputs, parts: Breakdown, folder: str | None) -> Gallery:
    photographs, pictures = Photographs(folder), []
    for image in parts.worst_images[:_PICTURES]:
        photograph = photographs.read(image["name"])
        drawn = _draw(inputs, parts, inputs.gt.images.positions[image["image_id"]], photograph)
        note = "{hits} found, {missed} missed, {false_positives} false".format(**image)
        panel = canvas.data_uri(drawn, photograph is not None)
        pictures.append(Picture(image["name"], note, {"": panel}))
    legend = {meaning: canvas.css(colour) for meaning, colour in _LEGEND.items()}
    return Gallery(f"The most errors, for {parts.at()}.", legend, pictures, photographs.notes())


def _draw(inputs: Inputs, parts: Breakdown, place: int, photograph: Array | None) -> Array:
    gt, pred, verdicts, table = inputs.gt, inputs.pred, parts.verdicts, parts.verdicts.table
    truths = np.flatnonzero((table.gt_image == place) & verdicts.counted)
    found = np.flatnonzero((table.image == place) & parts.kept)
    found = found[np.argsort(-table.score[found], kind="stable")]
    size = np.zeros(2) if gt.images.sizes is None else gt.images.sizes[place]
    if not (size > 0).all() and photograph is not None:
        size = np.array(photograph.shape[1::-1])
    elif not (size > 0).all():
        boxes = np.vstack([gt.boxes[table.gt_rows[truths]], pred.boxes[table.rows[found]]])
        size = 1.05 * (boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=1)
    image = canvas.backdrop(photograph, canvas.fitted(*size))
    scale, column = image.shape[1::-1] / size, inputs.protocol.geometry.column

    missed, kinds = verdicts.missed(parts.kept), list(ERROR_TYPES)
    marks = [(gt, table.gt_rows[at], _FOUND, "") for at in truths if not missed[at]]
    marks += [(pred, table.rows[at], _HIT, "") for at in found if verdicts.hit[at]]
    for at in truths[missed[truths]]:
        marks.append((gt, table.gt_rows[at], _MISSED, _tag(parts.names, table.gt_label[at])))
    for at in found[verdicts.false[found]]:
        text = f"{_tag(parts.names, table.label[at])} {table.score[at]:.2f}"
        marks.append((pred, table.rows[at], _FALSE, f"{text} {kinds[verdicts.kind[at]]}"))
    for side, row, colour, text in marks:
        _outline(image, side, row, scale, colour, 2 if text else 1, column)
    taken: list[Array] = []
    for side, row, colour, text in [mark for mark in marks if mark[3]][:_MOST_TAGS]:
        _write_tag(image, _corners(side, row, scale), text, colour, taken)
    return image


def _tag(names: list[str], label: int) -> str:
    """OpenCV's fonts have ASCII only, so a name in another script is given by its table row."""
    letters = unicodedata.normalize("NFKD", names[label])
    text = "".join(char for char in letters if not unicodedata.combining(char))
    return text[:_LONGEST_TAG] if text.isascii() and text.isprintable() else f"class #{label + 1}"


def _pixels(points: Array, scale: Array) -> Array:
    return np.clip(np.nan_to_num(points * scale), -_FARTHEST, _FARTHEST).round().astype(np.int32)


def _corners(side: Annotations, row: int, scale: Array) -> Array:
    return _pixels(side.boxes[row].reshape(2, 2).cumsum(axis=0), scale)


def _outline(
    image: Array, side: Annotations, row: int, scale: Array, colour: Colour, width: int, kind: str
) -> None:
    if kind == "masks" and side.masks is not None:
        bitmap = np.ascontiguousarray(rle.decode(side.masks, row))
        bitmap = cv2.resize(bitmap, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        outlines = cv2.findContours(bitmap, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(image, outlines, -1, colour, width, cv2.LINE_AA)
        return
    start, end = _corners(side, row, scale).tolist()
    cv2.rectangle(image, start, end, colour, width, cv2.LINE_AA)
    if kind == "keypoints" and side.keypoints is not None:
        points = side.keypoints[row]
        labelled = points if side.score is not None else points[points[:, 2] > 0]
        for point in _pixels(labelled[:, :2], scale).tolist():
            cv2.circle(image, point, 1 + width, colour, cv2.FILLED, cv2.LINE_AA)


def _write_tag(image: Array, corners: Array, text: str, colour: Colour, taken: list[Array]) -> None:
    """Above the box or else below it, unless both places are `taken` by other tags."""
    size = np.array([cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] + 8, _TAG_HEIGHT])
    (left, top), (_, bottom) = corners
    for y in (top - _TAG_HEIGHT, bottom, top - 2 * _TAG_HEIGHT):
        start = np.minimum(np.maximum([left - 1, y], 0), np.maximum(image.shape[1::-1] - size, 0))
        if not any(((start < other[1]) & (other[0] < start + size)).all() for other in taken):
            taken.append(np.array([start, start + size]))
            cv2.rectangle(image, start.tolist(), (start + size - 1).tolist(), colour, cv2.FILLED)
            origin = np.add(start, [4, _TAG_HEIGHT - 5]).tolist()
            cv2.putText(image, text, origin, _FONT, _FONT_SCALE, (20, 16, 14), 1, cv2.LINE_AA)
            return
