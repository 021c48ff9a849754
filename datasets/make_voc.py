"""Writes datasets/voc: synthetic boxes and detections, in each format that cveval reads."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

NAMES = ["bicycle", "dog", "person"]

_ANNOTATION = """\
<annotation>
\t<folder>synthetic</folder>
\t<filename>{stem}.png</filename>
\t<source>
\t\t<database>cveval synthetic sample</database>
\t\t<annotation>make_voc.py</annotation>
\t\t<image>none</image>
\t</source>
\t<size>
\t\t<width>{width}</width>
\t\t<height>{height}</height>
\t\t<depth>3</depth>
\t</size>
\t<segmented>0</segmented>
{objects}</annotation>
"""
_OBJECT = """\
\t<object>
\t\t<name>{name}</name>
\t\t<pose>Unspecified</pose>
\t\t<truncated>0</truncated>
\t\t<difficult>{difficult:d}</difficult>
\t\t<bndbox>
\t\t\t<xmin>{box[0]}</xmin>
\t\t\t<ymin>{box[1]}</ymin>
\t\t\t<xmax>{box[2]}</xmax>
\t\t\t<ymax>{box[3]}</ymax>
\t\t</bndbox>
\t</object>
"""


@dataclass
class Sample:
    names: list[str]
    # By stem: width and height.
    sizes: dict[str, list[int]]
    # By stem: class number, corners, and whether it is difficult.
    objects: dict[str, list[tuple[int, list[int], bool]]]
    # Stem, class number, score and corners, in order of stem.
    detections: list[tuple[str, int, float, list[float]]]


def draw(images: int, detections: int, names: list[str], seed: int) -> Sample:
    """About three objects an image; detections near most of them, and the rest at random."""
    rng = np.random.default_rng(seed)
    stems = [f"{number:06}" for number in range(1, images + 1)]
    sizes = np.array([[500, 375], [375, 500], [500, 333]])[rng.integers(3, size=images)]

    def boxes_in(image: np.ndarray) -> np.ndarray:
        sides = rng.uniform(0.05, 0.6, (len(image), 2)) * sizes[image]
        corner = 1 + rng.random((len(image), 2)) * (sizes[image] - sides - 1)
        return np.hstack([corner, corner + sides])

    image = np.arange(images).repeat(1 + rng.poisson(2, images))
    label, boxes = rng.integers(len(names), size=len(image)), boxes_in(image).round().astype(int)
    difficult = rng.random(len(image)) < 0.15
    objects: dict[str, list[tuple[int, list[int], bool]]] = {stem: [] for stem in stems}
    for at, *fields in zip(image, label.tolist(), boxes.tolist(), difficult.tolist(), strict=True):
        objects[stems[at]].append(tuple(fields))

    aimed = rng.integers(len(image), size=min(3 * len(image), 2 * detections // 3))
    error = rng.normal(0, 0.08, (len(aimed), 4))
    near = boxes[aimed] + error * np.tile(boxes[aimed, 2:] - boxes[aimed, :2], 2)
    stray = rng.integers(images, size=detections - len(aimed))
    found_in = np.r_[image[aimed], stray]
    columns = (
        np.r_[label[aimed], rng.integers(len(names), size=len(stray))],
        np.r_[(1 - 4 * np.abs(error).mean(axis=1)).clip(0.01), rng.beta(1, 6, len(stray))].round(6),
        np.vstack([near, boxes_in(stray)]).clip(1, np.tile(sizes[found_in], 2)).round(6),
    )
    order = np.argsort(found_in, kind="stable")
    rows = zip(
        [stems[at] for at in found_in[order]], *(c[order].tolist() for c in columns), strict=True
    )
    return Sample(names, dict(zip(stems, sizes.tolist(), strict=True)), objects, list(rows))


def write_voc(folder: Path, sample: Sample) -> None:
    """Annotations/ and the devkit's results/."""
    for stem, (width, height) in sample.sizes.items():
        objects = "".join(
            _OBJECT.format(name=sample.names[label], box=box, difficult=difficult)
            for label, box, difficult in sample.objects[stem]
        )
        text = _ANNOTATION.format(stem=stem, width=width, height=height, objects=objects)
        _save(folder / "Annotations" / f"{stem}.xml", [text.rstrip()])
    for number, name in enumerate(sample.names):
        rows = ([stem, score, *box] for stem, k, score, box in sample.detections if k == number)
        _save(folder / "results" / f"comp4_det_test_{name}.txt", map(_line, rows))


def write_other_formats(folder: Path, sample: Sample) -> None:
    """The same objects and detections as YOLO, CVAT, LabelMe, CSV, plain text and COCO results."""
    from PIL import Image

    names, cvat = sample.names, ["<annotations>", "  <version>1.1</version>"]
    table = ["ImageID,LabelName,XMin,XMax,YMin,YMax"]
    _save(folder / "yolo" / "data.yaml", ["val: images/val", f"names: [{', '.join(names)}]"])
    (folder / "yolo" / "images" / "val").mkdir(parents=True, exist_ok=True)
    for stem, (width, height) in sample.sizes.items():
        objects, scale = sample.objects[stem], np.array([width, height] * 2)
        found = [row[1:] for row in sample.detections if row[0] == stem]
        Image.new("1", (width, height)).save(folder / "yolo" / "images" / "val" / f"{stem}.png")
        files = {
            "yolo/labels/val": [[k, *_centred(box / scale)] for k, box, _ in objects],
            "yolo/predictions": [[k, *_centred(box / scale), score] for k, score, box in found],
            "text/gt": [[names[k], *box] + ["difficult"] * hard for k, box, hard in objects],
            "text/pred": [[names[k], score, *box] for k, score, box in found],
        }
        for place, rows in files.items():
            _save(folder / place / f"{stem}.txt", map(_line, rows))
        cvat.append(f'  <image name="{stem}.png" width="{width}" height="{height}">')
        shapes = []
        for label, box, _ in objects:
            corners = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*box)
            cvat.append(f'    <box label="{names[label]}" {corners}/>')
            points = [box[:2], box[2:]]
            shapes.append({"label": names[label], "points": points, "shape_type": "rectangle"})
            table.append(_line([stem, names[label], *(box / scale)[[0, 2, 1, 3]]], ","))
        cvat.append("  </image>")
        page = {"imagePath": f"{stem}.png", "imageWidth": width, "imageHeight": height}
        _save(folder / "labelme" / f"{stem}.json", [json.dumps({"shapes": shapes} | page)])
    _save(folder / "cvat.xml", [*cvat, "</annotations>"])
    _save(folder / "openimages.csv", table)
    rows = ([f"{stem}.png", names[k], score, *box] for stem, k, score, box in sample.detections)
    header = "image,class,score,xmin,ymin,xmax,ymax"
    _save(folder / "predictions.csv", [header, *(_line(row, ",") for row in rows)])
    # As Ultralytics writes them, with classes counted from 1.
    results = [
        {"image_id": int(stem), "file_name": f"{stem}.png", "category_id": k + 1, "score": score}
        | {"bbox": [x, y, round(right - x, 6), round(bottom - y, 6)]}
        for stem, k, score, (x, y, right, bottom) in sample.detections
    ]
    _save(folder / "predictions.json", [json.dumps(results)])
    _save(folder / "names.txt", names)
    _save(folder / "val.txt", list(sample.sizes)[::2])


def _centred(box: np.ndarray) -> list[float]:
    return [*(box[:2] + box[2:]) / 2, *(box[2:] - box[:2])]


def _line(fields: list, separator: str = " ") -> str:
    return separator.join(f"{x:.6f}" if isinstance(x, float) else str(x) for x in fields)


def _save(path: Path, lines) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


if __name__ == "__main__":
    drawn = draw(images=8, detections=60, names=NAMES, seed=12)
    write_voc(Path(__file__).parent / "voc", drawn)
    write_other_formats(Path(__file__).parent / "voc", drawn)
