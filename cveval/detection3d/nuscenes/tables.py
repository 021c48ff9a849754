"""The ground truth of nuScenes, from the data set's own tables."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.detection3d.frames import Boxes, offsets_of
from cveval.detection3d.nuscenes.records import (
    Field,
    hashed,
    hashes,
    indices_in,
    load_json,
    read_table,
)
from cveval.detection3d.nuscenes.rules import LABELS, RACK
from cveval.errors import InputError, some
from cveval.io.open_file import OpenFile
from cveval.io.paths import check_exists, is_file, is_folder, is_local, list_folder
from cveval.kernels.json_tables import FLAG, NUMBER, TEXTS

POSE = [Field("translation", 3), Field("rotation", 4)]
_ANNOTATION = [
    *map(Field, ("sample_token", "token", "instance_token", "prev", "next")),
    *POSE,
    Field("size", 3),
    Field("attribute_tokens", TEXTS),
    Field("num_lidar_pts", NUMBER),
    Field("num_radar_pts", NUMBER),
]
# In seconds, to each neighbour of an annotation.
_LONGEST_GAP = 1.5
_REMEDY = "Unpack the data set's tables again."


class Samples(NamedTuple):
    """All samples of a version, in the table's order."""

    tokens: Array
    seconds: Array
    # Indices into `scene_names`.
    scenes: Array
    scene_names: list[str]


class Truth(NamedTuple):
    """The annotations of some samples, and the translation and rotation of the vehicle in each."""

    boxes: Boxes
    poses: Array


def versions_in(path: str) -> list[str]:
    """Give the folder itself if it holds the tables, or else those of its folders that do."""
    if not is_folder(path):
        return []
    inner = sorted(entry.path for entry in list_folder(path) if entry.name.startswith("v1."))
    found = [one for one in (path, *inner) if is_file(os.path.join(one, "sample_annotation.json"))]
    return [path] if path in found else found


def version_folder(path: str) -> str:
    """Find the one folder of tables that has annotations."""
    check_exists(path)
    # The test split's table is an empty list.
    found = [one for one in versions_in(path) if not one.rstrip("/\\").endswith("-test")]
    if len(found) > 1:
        raise InputError(f"{path} has several versions: {some(found)}. Give the folder of one.")
    if not found:
        raise InputError(
            f"{path}: there are no annotations of nuScenes here. Give the folder that holds "
            "sample_annotation.json, such as v1.0-trainval. The test split has no public ones."
        )
    return found[0]


class Tables:
    """One version of the data set."""

    def __init__(self, folder: str, threads: int) -> None:
        self.folder, self.threads = folder, threads
        samples = self._read("sample", ["token", "scene_token", Field("timestamp", NUMBER)])
        scenes = self._look_up(
            "scene", self._read("scene", ["token", "name"]), samples["scene_token"]
        )
        names = [scene["name"] for scene in load_json(self._path("scene"))]
        # The devkit scales each time before it subtracts, and the rounding shows in the result.
        self.samples = Samples(samples["token"], 1e-6 * samples["timestamp"], scenes, names)

    def truth(self, chosen: Array) -> Truth:
        """Read the samples of these indices, which must be whole scenes."""
        tokens = self.samples.tokens[chosen]
        return Truth(self._boxes(chosen, tokens), self._poses(tokens))

    def _path(self, table: str) -> str:
        return os.path.join(self.folder, f"{table}.json")

    def _read(
        self, table: str, fields: Sequence[str | Field], wanted: Array | None = None
    ) -> dict[str, Array]:
        own = [Field(field) if isinstance(field, str) else field for field in fields]
        return read_table(self._path(table), own, self.threads, wanted)

    def _look_up(self, table: str, columns: dict[str, Array], tokens: Array) -> Array:
        rows = indices_in(columns["token"], tokens)
        if lacking := int((rows < 0).sum()):
            raise InputError(
                f"{self._path(table)} lacks the entry for {lacking:,} of the tokens that the "
                f"tables refer to. {_REMEDY}"
            )
        return rows

    def _joined(self, table: str, key: str, tokens: Array) -> Array:
        """One field of the entry of each token."""
        columns = self._read(table, ["token", key])
        return columns[key][self._look_up(table, columns, tokens)]

    def _poses(self, tokens: Array) -> Array:
        keys = "sample_token", "calibrated_sensor_token", "ego_pose_token"
        data = self._read("sample_data", [*keys, Field("is_key_frame", FLAG)], tokens)
        sample, calibration, pose = (data[key][data["is_key_frame"] > 0] for key in keys)
        sensor = self._joined("calibrated_sensor", "sensor_token", calibration)
        is_lidar = self._joined("sensor", "channel", sensor) == hashed("LIDAR_TOP")
        rows = indices_in(sample[is_lidar], tokens)
        if lacking := int((rows < 0).sum()):
            raise InputError(
                f"{self._path('sample_data')} has no key frame of LIDAR_TOP for {lacking:,} of the "
                f"samples, so the vehicle's position is unknown. {_REMEDY}"
            )
        pose = pose[is_lidar][rows]
        poses = self._read("ego_pose", ["token", *POSE], pose)
        found = np.c_[poses["translation"], poses["rotation"]][
            self._look_up("ego_pose", poses, pose)
        ]
        if not np.isfinite(found).all():
            raise InputError(f"{self._path('ego_pose')} holds a pose that is not finite. {_REMEDY}")
        return found

    def _boxes(self, chosen: Array, tokens: Array) -> Boxes:
        table = self._read("sample_annotation", _ANNOTATION, tokens)
        sample = indices_in(tokens, table["sample_token"])
        category = self._joined("instance", "category_token", table["instance_token"])
        known = indices_in(hashes([*LABELS]), self._joined("category", "name", category))
        label = np.array([*LABELS.values(), -1], np.int8)[known]
        count, attribute = table["attribute_tokens"].T.copy()
        attribute[count > 0] = self._joined("attribute", "name", attribute[count > 0])
        columns = {key: table[key] for key in ("translation", "size", "rotation")}
        is_sound = np.isfinite(np.hstack([*columns.values()])).all(1) & (count < 2)
        is_sound &= (table["size"] > 0).all(1) & table["rotation"].any(1)
        for row in np.flatnonzero(~is_sound & (label >= 0) & (label != RACK))[:1]:
            path, own = self._path("sample_annotation"), table["token"][row]
            token = next(one["token"] for one in load_json(path) if hashed(one["token"]) == own)
            raise InputError(
                f"{path}, annotation {token!r}: it must have finite numbers, sizes above 0, a "
                "rotation that is not all zeros, and at most one attribute. Mend it."
            )
        columns |= {
            "label": label,
            "attribute_name": attribute,
            "velocity": self._velocities(table, self.samples.seconds[chosen][sample]),
            "num_pts": table["num_lidar_pts"] + table["num_radar_pts"],
        }
        sizes = np.bincount(sample, minlength=len(tokens))
        return Boxes(offsets_of(sizes), columns).of_rows(np.argsort(sample, kind="stable"), sizes)

    def _velocities(self, table: dict[str, Array], seconds: Array) -> Array:
        """The move from the annotation before each to the one after it, over the time between."""
        first, last = ends = np.tile(np.arange(len(seconds)), (2, 1))
        linked = table["prev"] != 0, table["next"] != 0
        for end, key, is_linked in zip(ends, ("prev", "next"), linked, strict=True):
            end[is_linked] = self._look_up("sample_annotation", table, table[key][is_linked])
        time = seconds[last] - seconds[first]
        time[(time == 0) | (time > _LONGEST_GAP * np.sum(linked, 0))] = np.nan
        return (table["translation"][last, :2] - table["translation"][first, :2]) / time[:, None]


def whole_version(folder: str, threads: int) -> tuple[Samples, Truth]:
    """Read all of a version, and keep it for an evaluator's next batch while no table changes."""
    files = [entry.path for entry in list_folder(folder) if entry.name.endswith(".json")]
    if is_local(folder):
        stamps = [
            (status.st_ino, status.st_size, status.st_mtime_ns) for status in map(os.stat, files)
        ]
    else:
        stamps = [(0, OpenFile(os.path.join(folder, "sample_annotation.json")).size, 0)]
    return _whole_version(folder, threads, frozenset(stamps))


@lru_cache(maxsize=1)
def _whole_version(folder: str, threads: int, stamps: object) -> tuple[Samples, Truth]:
    tables = Tables(folder, threads)
    return tables.samples, tables.truth(np.arange(len(tables.samples.tokens)))
