"""Seeded synthetic COCO files.

Sizes and class skew follow the public sets named below. Numbers are written as PyTorch's
`.tolist()` gives them: float32 values with up to 17 digits.
"""

import json

import numpy as np
from pycocotools import mask as rle

WIDTH, HEIGHT = 640, 480

# name: images, classes, objects per image, detections per image, kind
DETECTION = {
    "bbox": (5_000, 80, 7.4, 100, "bbox"),  # COCO val2017
    "bbox10x": (50_000, 365, 7.4, 100, "bbox"),  # ten times that, Objects365's classes
    "dense": (2_000, 1, 150, 300, "bbox"),  # SKU-110K
    "segm": (5_000, 80, 7.4, 50, "segm"),
    "keypoints": (5_000, 1, 2.2, 20, "keypoints"),
}


def random_boxes(rng, n, largest):
    side = np.exp(rng.uniform(np.log(8), np.log(largest), n))
    aspect = np.exp(rng.normal(0, 0.35, n))
    w, h = np.minimum(side * aspect, WIDTH - 2), np.minimum(side / aspect, HEIGHT - 2)
    return np.stack([rng.uniform(0, WIDTH - w), rng.uniform(0, HEIGHT - h), w, h], axis=1)


def outline(rng, box):
    angle = np.linspace(0, 2 * np.pi, rng.integers(8, 48), endpoint=False)
    radius = rng.uniform(0.88, 1.0, len(angle)) / 2
    x = box[0] + box[2] * (0.5 + radius * np.cos(angle))
    y = box[1] + box[3] * (0.5 + radius * np.sin(angle))
    return np.stack([x, y], axis=1).round(2).ravel().tolist()


def as_float32(values):
    return np.asarray(values, np.float32).tolist()


def truth_record(rng, box, pose, kind):
    polygon = outline(rng, box)
    record = {
        "segmentation": [polygon],
        "area": float(box[2] * box[3] * 0.69),
        "iscrowd": int(rng.random() < 0.012),
        "bbox": box.round(2).tolist(),
    }
    if record["iscrowd"]:
        pixels = rle.decode(rle.frPyObjects([polygon], HEIGHT, WIDTH))[..., 0].ravel("F")
        edges = np.flatnonzero(np.diff(pixels, prepend=0))
        counts = np.diff(edges, prepend=0, append=pixels.size)
        record["segmentation"] = {"counts": counts.tolist(), "size": [HEIGHT, WIDTH]}
    if kind == "keypoints":
        visible = rng.choice(3, 17, p=[0.3, 0.1, 0.6]) * (rng.random() > 0.3)
        points = (box[:2] + pose * box[2:]).astype(int) * (visible > 0)[:, None]
        record["keypoints"] = np.c_[points, visible].ravel().tolist()
        record["num_keypoints"] = int((visible > 0).sum())
    return record


def predicted_shape(rng, box, pose, kind):
    shape = {"bbox": as_float32(box)}
    if kind == "segm":
        encoded = rle.frPyObjects([outline(rng, box)], HEIGHT, WIDTH)[0]
        shape["segmentation"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    if kind == "keypoints":
        points = box[:2] + (pose + rng.normal(0, 0.02, pose.shape)) * box[2:]
        shape["keypoints"] = as_float32(np.c_[points, np.ones(17)].ravel())
    return shape


def write_detection(folder, rng, images, classes, objects, detections, kind):
    frequency = 1 / np.arange(1, classes + 1)
    frequency /= frequency.sum()
    largest = 60 if objects > 50 else 400
    image_ids = np.sort(rng.choice(120 * images, images, replace=False) + 1).tolist()
    annotations = []
    with open(folder / "pred.json", "w") as out:
        for position, image_id in enumerate(rng.permutation(image_ids).tolist()):
            n = int(rng.poisson(objects) if objects > 50 else rng.geometric(1 / objects))
            boxes, poses = random_boxes(rng, n, largest), rng.random((n, 17, 2))
            labels = rng.choice(rng.choice(classes, 4, p=frequency), n) + 1
            for box, pose, label in zip(boxes, poses, labels.tolist(), strict=True):
                ids = {"image_id": image_id, "category_id": label, "id": len(annotations) + 1}
                annotations.append(truth_record(rng, box, pose, kind) | ids)

            # About four detections near each object, the rest on background.
            source = rng.integers(0, n, detections)
            near = rng.random(detections) < min(0.9, 4 * n / detections)
            error = np.abs(rng.normal(0, 0.14, detections))
            scale = np.tile(boxes[source, 2:], 2) * error[:, None]
            moved = np.abs(boxes[source] + rng.normal(0, 1, (detections, 4)) * scale)
            found = np.where(near[:, None], moved, random_boxes(rng, detections, largest))
            same_class = rng.random(detections) < np.where(near, 0.8, 0.45)
            stray = rng.choice(classes, detections, p=frequency) + 1
            named = np.where(same_class, labels[source], stray).tolist()
            logit = np.where(near, 0.5 - 14 * error, -3.5) + rng.normal(0, 1.2, detections)
            scores = as_float32(1 / (1 + np.exp(-logit)))
            rows = [
                {"image_id": image_id, "category_id": named[i]}
                | predicted_shape(rng, found[i], poses[source[i]], kind)
                | {"score": scores[i]}
                for i in np.argsort(-logit)
            ]
            out.write((", " if position else "[") + json.dumps(rows)[1:-1])
        out.write("]")
    truth = {
        "info": {"description": "synthetic benchmark workload"},
        "images": [
            {"id": i, "file_name": f"{i:012d}.jpg", "width": WIDTH, "height": HEIGHT}
            for i in image_ids
        ],
        "annotations": annotations,
        "categories": [{"id": c, "name": f"class{c}"} for c in range(1, classes + 1)],
    }
    (folder / "gt.json").write_text(json.dumps(truth))


def write(folder, name):
    write_detection(folder, np.random.default_rng(0), *DETECTION[name])


def write_restyled(folder, decimals=None, **layout):
    """The `bbox` workload as other JSON writers lay it out."""
    write(folder, "bbox")
    number = float if decimals is None else lambda text: round(float(text), decimals)
    for file in (folder / "gt.json", folder / "pred.json"):
        file.write_text(json.dumps(json.loads(file.read_text(), parse_float=number), **layout))
