"""Work and memory follow the input. They are counted, and never timed."""

import gzip
import json
import tracemalloc

import numpy as np
import pytest

from cveval import InputError, evaluate_detections, evaluate_masks, evaluate_tracking
from cveval.arrays.neighbours import _tree, touching
from cveval.detection.matching import match_detections
from cveval.detection.prepare import prepare
from cveval.detection.protocols import build_protocol
from cveval.formats.coco.reader import read_coco_gt, read_coco_pred
from cveval.geometry import boxes, candidates
from cveval.geometry.base import full_matrix, one_cell
from cveval.io import csv_table
from cveval.kernels.cells import GT_COUNT, PRED_COUNT
from cveval.tracking import overlaps
from tests.coco_sets import assert_identical, official, random_set, score
from tests.reference import detection as twin
from tests.tracking.sets import random_sequence

pytestmark = pytest.mark.filterwarnings("ignore::cveval.InputWarning")


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [0, 1, 2, 9, 64, 300])
def test_touching_boxes_equal_the_twin(count):
    rng = np.random.default_rng(count)
    queries, given = (rng.integers(0, [40, 40, 6, 6], (n, 4)) * 1.0 for n in (50, count))
    for side in (queries, given):
        side[:, 2:] += side[:, :2]
        side[5::17], side[7::31] = np.nan, [-np.inf, -np.inf, np.inf, np.inf]
    found = map(np.concatenate, zip(*touching(queries, given, 7), strict=True))
    np.testing.assert_equal(tuple(found), twin.touching(queries, given))


@pytest.mark.parametrize("layout", ["scattered", "row", "stray"])
def test_a_search_visits_few_nodes(layout):
    corners = np.random.default_rng(0).uniform(0, 1000, (5000, 2))
    corners *= [70, 0.01] if layout == "row" else 1
    corners[0] += 1e12 if layout == "stray" else 0
    given = np.hstack([corners, corners + 5])
    assert len(twin.touching(given[:100], _tree(given)[0][1:])[0]) < 100 * 40


@pytest.mark.parametrize("scale", [1e-120, 1, 0.1])
@pytest.mark.parametrize(("corners", "pad"), [(False, 0.0), (True, 0.0), (True, 1.0)])
def test_box_candidates_are_those_of_the_matrix(corners, pad, scale, monkeypatch):
    monkeypatch.setattr(boxes, "_ROOM", 50)
    rng = np.random.default_rng(0)
    for count, origin in (3, 0), (20, 0), (150, 0), (150, 1e15):
        gt, pred = rng.integers([0, 0, -1, -1], [12, 12, 9, 9], (2, count, 4)) * 1.0 * scale
        for side in (gt, pred):
            side[:, :2] += origin
            side[:, 2:] += side[:, :2] if corners else 0
        similarity = boxes.box_similarity(gt, pred, rng.random(count) < 0.1, corners, pad)
        matrix = full_matrix(similarity, count, count)
        for floor in (0.01, 0.25, 0.5, 1.0):
            found = similarity.search(one_cell(count, count), floor)
            listed = [pair for part in found for pair in zip(*map(list, part), strict=True)]
            assert listed == [
                (*at, matrix[tuple(at)]) for at in np.argwhere(matrix >= floor).tolist()
            ]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_the_tree_leaves_the_official_result(iou_type, monkeypatch):
    monkeypatch.setattr(candidates, "_PIECE", 1)
    monkeypatch.setattr(candidates, "_CROWDED", 0)
    for seed in range(25):
        sides = random_set(seed, iou_type)
        assert_identical(score(*sides, iou_type=iou_type), official(*sides, iou_type))


@pytest.mark.parametrize("iou_type", ["bbox", "obb", "segm", "keypoints"])
def test_a_crowded_image_compares_only_neighbours(iou_type):
    count, rows = 1500, []
    for at, (x, y) in enumerate(np.random.default_rng(0).uniform(0, 2000, (count, 2)).tolist()):
        shapes = {"bbox": [x, y, 20, 20], "keypoints": [x, y, 2] * 17, "num_keypoints": 17}
        shapes["segmentation"] = [[x, y, x + 20, y, x + 20, y + 20, x, y + 20]]
        rows.append({"id": at + 1, "image_id": 1, "category_id": 1, "area": 400} | shapes)
    images = [{"id": 1, "width": 2100, "height": 2100}]
    dataset = {"images": images, "categories": [{"id": 1}], "annotations": rows}
    protocol = build_protocol("coco", iou_type=iou_type, max_dets=[count])
    column, compared = protocol.geometry.column, []
    pred = read_coco_pred([row | {"score": 0.5} for row in rows], column)
    inputs = prepare(read_coco_gt(dataset, column), pred, protocol)
    table = match_detections(inputs.gt, inputs.pred, protocol)
    assert (table.hit[0] & 1).all()

    similarity = protocol.similarity(inputs.gt, inputs.pred, 0.5)

    def counting(cells, out):
        compared.append((cells.spans[:, PRED_COUNT] * cells.spans[:, GT_COUNT]).sum())
        similarity(cells, out)

    counted = candidates.Local(counting, similarity.extents)
    list(candidates.candidates(counted, one_cell(count, count), 0.5))
    assert count <= sum(compared) < 3 * count


def test_a_crowded_frame_is_searched_by_the_tree(monkeypatch):
    rng = np.random.default_rng(0)
    sequences = [random_sequence(rng) for _ in range(8)]
    expected = [evaluate_tracking(*sides).summary for sides in sequences]
    monkeypatch.setattr(overlaps, "_CROWDED", 2)
    np.testing.assert_equal([evaluate_tracking(*sides).summary for sides in sequences], expected)


def test_empty_last_columns_are_cut_once(monkeypatch):
    cuts, resized = [], csv_table._resized
    monkeypatch.setattr(csv_table, "_resized", lambda *given: cuts.append(1) or resized(*given))
    text = "".join(row + "," * 3000 + "\n" for row in ["a,b,", "1,,", "2,3,4", "5,6,"])
    table = csv_table.parse_table(text, "t", header=True, known=["a"])
    assert (table.header, table.row(0), len(cuts)) == (["a", "b", ""], ["1", "", ""], 3)


@pytest.mark.parametrize("row", ["1,2\n", '"1",2\n'])
def test_a_wrong_row_is_refused_before_the_rest_is_split(row):
    text = "a,b,c\n" + "1,2,3\n" * 70 + row * 500_000

    def parse():
        with pytest.raises(InputError, match="line 72"):
            csv_table.parse_table(text, "t")

    assert peak_megabytes(parse) < 5


def test_a_negative_label_is_not_copied_to_each_descendant(tmp_path):
    plant = {"LabelName": "plant", "Subcategory": [{"LabelName": f"p{n}"} for n in range(1000)]}
    header = "ImageID,LabelName,XMin,XMax,YMin,YMax"
    files = {
        "tree.json": json.dumps({"Subcategory": [{"LabelName": "life", "Subcategory": [plant]}]}),
        "gt.csv": f"{header}\na,p7,.4,.5,.4,.5\n",
        "pred.csv": f"{header},Score\ni3,p7,.4,.5,.4,.5,.9\na,p7,.4,.5,.4,.5,.8\n",
        "labels.csv": "ImageID,LabelName,Confidence\na,p7,1\n"
        + "".join(f"i{n},life,0\n" for n in range(1000)),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def evaluate():
        options = {"image_labels": tmp_path / "labels.csv", "hierarchy": tmp_path / "tree.json"}
        result = evaluate_detections(tmp_path / "gt.csv", tmp_path / "pred.csv", **options)
        assert result.per_class["p7"]["AP"] == 0.5

    evaluate()
    assert peak_megabytes(evaluate) < 10


@pytest.mark.parametrize(("offset", "words"), [(352, "far more"), (2**26 + 2**20, "far beyond")])
def test_a_packed_volume_is_not_unpacked_far_past_its_voxels(offset, words, tmp_path):
    header = pytest.importorskip("nibabel").Nifti1Header()
    header.set_data_shape((4, 4, 4))
    header.set_data_offset(offset)
    path = tmp_path / "a.nii.gz"
    path.write_bytes(gzip.compress(header.binaryblock) + gzip.compress(bytes(1 << 22)) * 100)
    with pytest.raises(InputError, match=words):
        evaluate_masks(path, path)


def test_error_analysis_finds_the_same_neighbours_by_the_tree(monkeypatch):
    sets = [random_set(seed) for seed in range(6)]
    expected = [score(*sides).table("objects") for sides in sets]
    monkeypatch.setattr(candidates, "_PIECE", 1)
    monkeypatch.setattr(candidates, "_CROWDED", 0)
    np.testing.assert_equal([score(*sides).table("objects") for sides in sets], expected)
