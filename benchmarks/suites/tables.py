"""The 500,000 predictions of the benchmark "bbox", from Parquet and from JSON."""

import json
from functools import partial
from pathlib import Path

from benchmarks.harness import Benchmark, Entrant


def write(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from benchmarks import coco_workloads

    coco_workloads.write(folder, "bbox")
    kinds = {"image_id": pa.int64(), "category_id": pa.int64(), "score": pa.float32()}
    schema = pa.schema(kinds | {"bbox": pa.list_(pa.float32())})
    results = json.loads((folder / "pred.json").read_text())
    pq.write_table(pa.Table.from_pylist(results, schema), folder / "pred.parquet")


def ours(file: str, folder: Path) -> float:
    import cveval

    return cveval.evaluate_detections(folder / "gt.json", folder / file).summary["AP"]


BENCHMARKS = [
    Benchmark(
        "parquet",
        write,
        {
            "cveval": Entrant("cveval", partial(ours, "pred.parquet")),
            "cveval, from JSON": Entrant("cveval", partial(ours, "pred.json")),
        },
    )
]
