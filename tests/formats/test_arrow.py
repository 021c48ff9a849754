"""Parquet and Arrow give what the same rows give as JSON, as CSV or in memory."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import cveval
from cveval import InputError

NAMES = {1: "dog", 3: "cat"}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def coco(tmp_path, monkeypatch):
    """Six images, of which 5 has no objects and 6 no predictions; and their summary."""
    monkeypatch.chdir(tmp_path)
    rng, objects, results = np.random.default_rng(0), [], []
    for image in [1, 2, 3, 4, 6] * 4:
        box = [*rng.uniform(0, 100, 2).round(), *rng.uniform(20, 99, 2).round()]
        own = {"image_id": image, "category_id": int(rng.choice([1, 3]))}
        objects.append({"id": len(objects) + 1, **own, "bbox": box, "area": box[2] * box[3] / 2})
        near = np.float32(box + rng.normal(0, 3, 4)).tolist()
        own["image_id"] = min(image, 5)
        results.append({**own, "bbox": near, "score": float(np.float32(rng.random()))})
    gt = {
        "images": [
            {"id": at, "file_name": f"im{at}.jpg", "width": 200, "height": 200}
            for at in range(1, 7)
        ],
        "categories": [{"id": key, "name": name} for key, name in NAMES.items()],
        "annotations": objects,
    }
    results.sort(key=lambda one: one["image_id"])
    return gt, results, summary(gt, results)


def summary(gt, pred, **options):
    return pytest.approx(cveval.evaluate_detections(gt, pred, **options).summary, nan_ok=True)


def scores(gt, pred, **options):
    return dict(cveval.evaluate_detections(gt, pred, **options).summary)


def corners(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def by_image(rows):
    return {at: [row for row in rows if row["image_id"] == at] for at in range(1, 7)}


def sides(box):
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), corners(box), strict=True))


LAYOUTS = {
    "results": lambda rows: rows,
    "named": lambda rows: [
        {"file": f"im{r['image_id']}.jpg", "label": NAMES[r["category_id"]], "conf": r["score"]}
        | sides(r["bbox"])
        for r in rows
    ],
    "lists": lambda rows: [
        {
            "image_id": at,
            "boxes": [corners(r["bbox"]) for r in own],
            "scores": [r["score"] for r in own],
            "labels": [r["category_id"] for r in own],
            "embedding": [0.5] * 3,
        }
        for at, own in by_image(rows).items()
    ],
    "structs": lambda rows: [
        {
            "image_id": at,
            "detections": [
                {"label": NAMES[r["category_id"]], "score": r["score"], "box": sides(r["bbox"])}
                for r in own
            ],
        }
        for at, own in by_image(rows).items()
    ],
}


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)


WRITERS = {
    "p.parquet": pq.write_table,
    "p.feather": feather.write_feather,
    "no-extension": write_stream,
    "pandas.parquet": lambda table, path: table.to_pandas().iloc[::-1].to_parquet(path),
    "polars.arrow": lambda table, path: pl.from_arrow(table).write_ipc(path),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_from_each_writer_and_in_memory(coco, layout):
    gt, results, expected = coco
    table = pa.Table.from_pylist(LAYOUTS[layout](results))
    for path, write in WRITERS.items():
        write(table, path)
        assert scores(gt, path) == expected, path
    for held in (table, table.to_pandas(), pl.from_arrow(table)):
        assert scores(gt, held) == expected


def test_shards_with_empty_ones_and_an_image_that_a_sampler_repeated(coco, tmp_path):
    gt, results, expected = coco
    (tmp_path / "out" / "_temporary").mkdir(parents=True)
    parts = [results[:6], [], results[6:] + results[:4]]
    for at, rows in enumerate(parts):
        pd.DataFrame(rows).to_parquet(f"out/part-{at}.parquet")
    pd.DataFrame(results[:1]).to_parquet("out/_temporary/part-9.parquet")
    for name in ("_SUCCESS", "part-3.parquet"):
        (tmp_path / "out" / name).touch()
    assert scores(gt, "out") == expected
    pd.DataFrame(results).to_parquet("all.parquet")
    assert scores(gt, ["all.parquet", "out/part-1.parquet"]) == expected


def test_the_folders_of_a_partitioned_table_are_a_column(coco):
    gt, results, expected = coco
    pq.write_to_dataset(pa.Table.from_pylist(results), "out", partition_cols=["category_id"])
    assert scores(gt, "out") == expected


def test_empty_shards_of_text_and_generators(coco, tmp_path):
    gt, results, expected = coco
    (tmp_path / "out").mkdir()
    (tmp_path / "out/rank0.jsonl").write_text("\n".join(map(json.dumps, results)))
    (tmp_path / "out/rank1.jsonl").touch()
    pd.DataFrame([]).to_csv("none.csv")
    (tmp_path / "cut.json").touch()
    for pred in ("out", tmp_path.glob("out/*"), ["out/rank0.jsonl", "none.csv"], iter(results)):
        assert scores(gt, pred) == expected
    with pytest.raises(InputError, match=r"cut\.json: the file is empty"):
        scores(gt, ["out/rank0.jsonl", "cut.json"])
    (tmp_path / "each.jsonl").write_text("\n".join(map(json.dumps, LAYOUTS["lists"](results))))
    assert scores(gt, "each.jsonl") == expected
    cells = pa.Table.from_pylist(LAYOUTS["lists"](results)).to_pandas().to_dict("records")
    assert scores(gt, iter(cells)) == expected


def test_masks_with_the_columns_of_coco_results(coco):
    gt, results, _ = coco
    for row in gt["annotations"] + results:
        x1, y1, x2, y2 = corners(row["bbox"])
        row["segmentation"] = [[x1, y1, x2, y1, x2, y2]]
    pq.write_table(pa.Table.from_pylist(results), "p.parquet")
    assert scores(gt, "p.parquet", iou_type="segm") == summary(gt, results, iou_type="segm")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": [0.5]}, r"p\.parquet, row 1, column 'score': it has 1 values, but"),
        ({"scores": [0.5, None, 0.5, 0.5]}, r"row 1, column 'score': None is not a finite"),
        ({"boxes": [[1.0, 2, 3]] * 4}, r"row 1, column 'boxes': it has 3 values"),
        ({"image_id": None}, r"row 1, column 'image_id': it is empty"),
    ],
)
def test_a_bad_row_is_named(coco, change, message):
    rows = LAYOUTS["lists"](coco[1])
    rows[1] |= change
    pq.write_table(pa.Table.from_pylist(rows), "p.parquet")
    with pytest.raises(InputError, match=message):
        scores(coco[0], "p.parquet")


def test_files_that_make_no_table(coco, tmp_path):
    gt, results, _ = coco
    (tmp_path / "data").mkdir()
    pd.DataFrame(results).to_parquet("data/test-00000-of-00001.parquet")
    whole = (tmp_path / "data/test-00000-of-00001.parquet").read_bytes()
    (tmp_path / "cut.parquet").write_bytes(whole[:-20])
    with pytest.raises(InputError, match=r"cut\.parquet: this table is damaged"):
        scores(gt, "cut.parquet")
    pd.DataFrame({"loss": [1]}).to_parquet("data/log.parquet")
    with pytest.raises(InputError, match="differ in the columns"):
        scores(gt, "data")
    (tmp_path / "data/train-00000-of-00001.parquet").write_bytes(whole)
    with pytest.raises(InputError, match="holds the splits 'test', 'train'"):
        scores(gt, "data")


def test_slices_by_parquet(coco):
    result = cveval.evaluate_detections(*coco[:2])
    groups = dict(zip(range(1, 7), "aabbab", strict=True))
    pd.DataFrame({"image_id": np.float64([*groups]), "time": [*groups.values()]}).to_parquet("t.pq")
    found, expected = (cveval.slices(result, by=by) for by in ("t.pq", groups))
    assert {k: v.summary["AP"] for k, v in found.items()} == {
        k: v.summary["AP"] for k, v in expected.items()
    }


def test_classification_and_regression(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    gt, probs = rng.integers(0, 3, 30), rng.dirichlet([1, 1, 1], 30).astype(np.float32)
    ids = pd.Index(range(30), name="id")
    pd.DataFrame({"label": gt, "site": list("ab") * 15}, ids).to_parquet("gt.parquet")
    pd.DataFrame({"probs": list(probs), "embedding": list(probs[::-1])}, ids).iloc[::-1].to_parquet(
        "pred.parquet"
    )
    expected = cveval.evaluate_classification(gt, probs).summary
    for options in ({}, {"pred_column": "probs"}):
        result = cveval.evaluate_classification("gt.parquet", "pred.parquet", **options)
        assert result.summary == pytest.approx(expected, nan_ok=True)
    assert "b" in str(cveval.slices(result, by="site"))
    pl.DataFrame({"y_true": gt + 1, "y_pred": probs[:, 0]}).write_parquet("both.parquet")
    found = cveval.evaluate_regression("both.parquet", "both.parquet").summary
    assert found == pytest.approx(
        cveval.evaluate_regression(gt + 1, probs[:, 0]).summary, nan_ok=True
    )


def test_tracks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gt = pd.DataFrame(
        {"video": v, "frame": n, "track_id": "cow", "xyxy": [10.0, 10, 30, 50]}
        for v in "ab"
        for n in (1, 2, 3, 4)
    )
    pred = gt.assign(track_id=["x", "x", "y", "y"] * 2)
    gt.to_parquet("gt", partition_cols=["video"])
    pred.to_parquet("flat.parquet")
    pl.from_pandas(pred).group_by("video", "frame").agg("track_id", "xyxy").write_ipc("lists.arrow")
    (tmp_path / "each").mkdir()
    for video, rows in pred.groupby("video"):
        rows.drop(columns="video").to_parquet(f"each/{video}_pred.parquet")
    held = pred, pl.from_pandas(pred).lazy(), pred.to_records(), iter(pred.to_dict("records"))
    for given in ("flat.parquet", "lists.arrow", "each", *held):
        result = cveval.evaluate_tracking("gt", given)
        assert (result.summary["MOTA"], result.summary["IDF1"]) == (0.75, 0.5)
    result.save("saved.npz")
    assert list(cveval.load_result("saved.npz").table("switches")["pred_id"]) == ["y", "y"]
