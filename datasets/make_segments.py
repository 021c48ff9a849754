"""Write the folders panoptic, cells, scans, saliency and landcover of datasets, all synthetic.

Run `python datasets/make_segments.py [FOLDER]`. The pixels are the same on every run.
"""

import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import tifffile
from PIL import Image

CATEGORIES = [("sky", 0), ("road", 0), ("car", 1), ("person", 1)]
SKY, ROAD, CAR, PERSON = range(1, 5)


def ellipse(shape, centre, radii):
    axes = zip(np.ogrid[tuple(map(slice, shape))], centre, radii, strict=True)
    return sum(((x - middle) / radius) ** 2 for x, middle, radius in axes) < 1


def write_panoptic(rng, folder):
    shape, records = (96, 144), {"gt": [], "pred": []}
    for number in range(1, 7):
        things = [
            (category, rng.uniform((50, 10), (85, 134)), radii)
            for category, radii in ((CAR, (8, 17)), (PERSON, (11, 4)))
            for _ in range(rng.integers(1, 4))
        ]
        for side, error in (("gt", 0), ("pred", 1.3)):
            ids, categories = np.ones(shape, np.uint32), [SKY, ROAD]
            ids[round(45 + rng.normal(0, error)) :] = 2
            for category, centre, radii in things:
                categories.append(category)
                ids[ellipse(shape, centre + rng.normal(0, error, 2), radii)] = len(categories)
            if side == "gt":
                ids[-4:] = 0
            # Spread over the colours, so that the files can be looked at.
            colours = np.arange(len(categories) + 1, dtype="<u4") * 0x3B9AC7 % 2**24
            segments = [
                {"id": int(colours[n]), "category_id": category, "iscrowd": 0, "area": area}
                for n, category in enumerate(categories, 1)
                if (area := int(np.sum(ids == n)))
            ]
            name = f"street_{number}.png"
            records[side].append({"image_id": number, "file_name": name, "segments_info": segments})
            (folder / side).mkdir(parents=True, exist_ok=True)
            rgb = colours[ids].view(np.uint8).reshape(*shape, 4)[..., :3]
            Image.fromarray(rgb).save(folder / side / name)
    categories = [
        {"id": n, "name": name, "isthing": kind} for n, (name, kind) in enumerate(CATEGORIES, 1)
    ]
    for side, extra in (("gt", {"categories": categories}), ("pred", {})):
        text = json.dumps({"annotations": records[side], **extra})
        (folder / f"{side}.json").write_text(text + "\n")


def write_cells(rng, folder):
    shape = (128, 128)
    for number in range(1, 4):
        cells = [(rng.uniform(5, 123, 2), rng.uniform(4, 8, 2)) for _ in range(30)]
        for side, error in (("gt", 0), ("pred", 0.9)):
            labels = np.zeros(shape, np.uint16)
            for value, (centre, radii) in zip(rng.permutation(30) + 1, cells, strict=True):
                if side == "gt" or rng.random() < 0.9:
                    labels[ellipse(shape, centre + rng.normal(0, error, 2), radii)] = value
            (folder / side).mkdir(parents=True, exist_ok=True)
            Image.fromarray(labels).save(folder / side / f"well_{number}.png")


def write_scans(rng, folder):
    """An organ with a lesion in it. The lesion of the last scan is missed."""
    shape = (64, 64, 20)
    for number in range(1, 4):
        centre = rng.uniform(0.4, 0.6, 3) * shape
        for side, error in (("gt", 0), ("pred", 0.8)):
            labels = np.zeros(shape, np.uint8)
            labels[ellipse(shape, centre + rng.normal(0, error, 3), (20, 15, 6))] = 1
            if side == "gt" or number < 3:
                labels[ellipse(shape, centre + rng.normal(0, error, 3), (6, 5, 2))] = 2
            (folder / side).mkdir(parents=True, exist_ok=True)
            image = nibabel.Nifti1Image(labels, np.diag([0.8, 0.8, 2.5, 1]))
            image.header.set_xyzt_units("mm")
            nibabel.save(image, folder / side / f"scan_{number}.nii.gz")
    listing = {"labels": {"background": 0, "organ": 1, "lesion": 2}, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(listing) + "\n")


def write_saliency(rng, folder):
    """One object in each image, as a mask and as a polygon, and a blurred map of it."""
    shape, images, polygons = (64, 96), [], []
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for number in range(1, 5):
        centre, radii = rng.uniform(0.35, 0.65, 2) * shape, rng.uniform(10, 20, 2)
        axes = zip(np.indices(shape), centre + rng.normal(0, 2, 2), radii, strict=True)
        distance = np.sqrt(sum(((x - middle) / radius) ** 2 for x, middle, radius in axes))
        maps = {"gt": ellipse(shape, centre, radii), "pred": 1 / (1 + np.exp(8 * (distance - 1)))}
        for side, values in maps.items():
            (folder / side).mkdir(parents=True, exist_ok=True)
            grey = np.rint(255.0 * values).astype(np.uint8)
            Image.fromarray(grey).save(folder / side / f"photo_{number}.png")
        images.append({"id": number, "file_name": f"photo_{number}.jpg", "height": 64, "width": 96})
        outline = centre + 0.5 + radii * np.column_stack([np.sin(angles), np.cos(angles)])
        polygon = {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0}
        polygons.append(polygon | {"segmentation": [outline[:, ::-1].round(1).ravel().tolist()]})
    document = {
        "images": images,
        "annotations": polygons,
        "categories": [{"id": 1, "name": "object"}],
    }
    (folder / "polygons.json").write_text(json.dumps(document) + "\n")


def write_landcover(rng, folder):
    """Two tiled mosaics of four classes. The ground truth has a cloud, and nodata at one edge."""
    folder.mkdir(parents=True, exist_ok=True)
    seeds, classes = rng.uniform(0, 192, (30, 2, 1, 1)), rng.integers(1, 5, 30, np.uint8)
    for side, error in (("gt", 0), ("pred", 2.5)):
        offsets = np.indices((192, 192)) - seeds - rng.normal(0, error, seeds.shape)
        labels = classes[(offsets**2).sum(1).argmin(0)]
        if side == "gt":
            labels[ellipse(labels.shape, (50, 120), (15, 25))], labels[:, :8] = 0, 255
        nodata = [(42113, "s", 0, "255")]
        layout = {"tile": (64, 64), "compression": "zlib", "extratags": nodata}
        tifffile.imwrite(folder / f"{side}.tif", labels, **layout)


def main(folder):
    rng = np.random.default_rng(0)
    write_panoptic(rng, folder / "panoptic")
    write_cells(rng, folder / "cells")
    write_scans(rng, folder / "scans")
    write_saliency(rng, folder / "saliency")
    write_landcover(rng, folder / "landcover")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
