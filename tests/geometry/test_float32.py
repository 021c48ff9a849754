"""The IoU of Ultralytics' protocols, against the same steps in NumPy's float32."""

import numpy as np
import pytest

from cveval.detection.protocols import build_protocol
from cveval.formats.coco.reader import read_coco_pred
from cveval.geometry.base import full_matrix


def side(corners):
    boxes = np.hstack([corners[:, :2], corners[:, 2:].astype(float) - corners[:, :2]])
    common = {"image_id": 1, "category_id": 1, "score": 1}
    return read_coco_pred([common | {"bbox": box} for box in boxes.tolist()])


@pytest.mark.parametrize("count", [0, 1, 9, 80])
def test_every_bit_is_that_of_float32(count):
    rng = np.random.default_rng(count)
    # Few sizes, one of them empty, make many equal overlaps.
    starts, sizes = rng.uniform(0, 30, (2, count, 2)), rng.choice([0, 20.1, 33.3], (2, count, 2))
    gt, pred = np.concatenate([starts, starts + sizes], axis=2).astype(np.float32)
    a, b = pred[:, None], gt[None]
    extent = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = extent.clip(0).prod(axis=2)
    areas = [(one[..., 2:] - one[..., :2]).prod(axis=2) for one in (a, b)]
    wanted = shared / (areas[1] + areas[0] - shared + np.float32(1e-7))
    similarity = build_protocol("ultralytics").similarity(side(gt), side(pred))
    np.testing.assert_array_equal(full_matrix(similarity, count, count), wanted)
