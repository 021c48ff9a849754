"""A pair of NIfTI volumes, from the files to the mean HD95 of their classes.

`surface` is synthetic. `spine` is the public pair of the reference sets.
cveval computes its other surface and region metrics in the same time; the peers compute only HD95.
"""

from pathlib import Path

from benchmarks.harness import REFERENCE_SETS, Benchmark, Entrant

FILES = ("gt.nii.gz", "pred.nii.gz")


def write(folder: Path) -> None:
    """Eight ellipsoids, each predicted a little off and with one stray voxel."""
    import nibabel
    import numpy as np

    rng, shape = np.random.default_rng(0), (192, 192, 96)
    grid = np.ogrid[tuple(map(slice, shape))]
    volumes = np.zeros((2, *shape), np.uint8)
    for label in range(1, 9):
        centre, radii = rng.uniform(0.2, 0.8, 3) * shape, rng.uniform(0.06, 0.2, 3) * shape
        for volume in volumes:
            axes = zip(grid, centre + rng.normal(0, 1.5, 3), radii, strict=True)
            volume[sum(((x - middle) / radius) ** 2 for x, middle, radius in axes) < 1] = label
        volumes[(1, *rng.integers(shape))] = label
    for name, volume in zip(FILES, volumes, strict=True):
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([0.8, 0.8, 2.5, 1])), folder / name)


def with_cveval(folder: Path) -> float:
    import cveval

    options = {"surface": True, "surface_convention": "medpy"}
    return cveval.evaluate_masks(*(folder / name for name in FILES), **options).summary["HD95"]


def with_medpy(folder: Path, crop: bool = False) -> float:
    import nibabel
    import numpy as np
    from medpy.metric.binary import hd95
    from scipy.ndimage import find_objects

    images = [nibabel.load(folder / name) for name in FILES]
    gt, pred = (np.asarray(image.dataobj) for image in images)
    scores = []
    for label in np.unique(gt)[1:]:
        gt_mask, pred_mask = gt == label, pred == label
        box = find_objects((gt_mask | pred_mask).view(np.uint8))[0] if crop else ...
        scores.append(hd95(pred_mask[box], gt_mask[box], images[0].header.get_zooms()))
    return np.mean(scores)


ENTRANTS = {
    "cveval": Entrant("cveval", with_cveval),
    "medpy": Entrant("medpy", with_medpy, slow=True),
    # What a careful user does: the same call on the box around each class.
    "medpy-cropped": Entrant("medpy", lambda folder: with_medpy(folder, crop=True)),
}
BENCHMARKS = [
    Benchmark("surface", write, ENTRANTS, tolerance=1e-9),
    Benchmark("spine", REFERENCE_SETS / "volume-spine-nifti", ENTRANTS, tolerance=1e-9),
]
