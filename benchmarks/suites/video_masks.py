"""Synthetic video masks of the size of DAVIS 2017 val, from PNG files to J&F."""

from pathlib import Path

from benchmarks.harness import Benchmark, Entrant

# The objects of each sequence: 61 in all.
_OBJECTS = [1] * 13 + [2] * 8 + [3] * 6 + [4, 5, 5]


def _write(folder: Path) -> None:
    import numpy as np

    from datasets.make_video_masks import write_sequence

    rng = np.random.default_rng(17)
    # From 34 to 100 frames, and about 2,000 in all.
    lengths = rng.permutation(np.linspace(34, 100, len(_OBJECTS)).round().astype(int))
    for number, sizes in enumerate(zip(lengths, _OBJECTS, strict=True)):
        sides = folder / "gt", folder / "pred"
        write_sequence(sides, f"sequence-{number:02}", rng, *sizes, size=(854, 480))


def _cveval(folder: Path) -> float:
    import cveval

    # One synthetic object is hidden in its first frame, and the peer scores it from the next.
    result = cveval.evaluate_video_masks(folder / "gt", folder / "pred", protocol="vos-benchmark")
    return result.summary["J&F"]


def _vos_benchmark(folder: Path) -> float:
    """With a process for each core. The peak memory that is reported leaves those out."""
    from vos_benchmark.benchmark import benchmark

    return benchmark([str(folder / "gt")], [str(folder / "pred")], verbose=False)[0][0] / 100


BENCHMARKS = [
    Benchmark(
        "video-masks",
        _write,
        {
            "cveval": Entrant("cveval", _cveval),
            "vos-benchmark": Entrant("vos_benchmark", _vos_benchmark, slow=True),
        },
    )
]
