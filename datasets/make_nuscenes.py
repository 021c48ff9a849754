"""Writes the synthetic drives in `datasets/nuscenes`: python -m datasets.make_nuscenes

The rows of a table all have one length, so that NumPy can write gigabytes of them in seconds.
"""

import contextlib
import json
from pathlib import Path

import numpy as np

# The category of each class, its share, its usual attribute, and its width, length and height.
_CLASSES = {
    "car": ("vehicle.car", 0.34, 0, 1.9, 4.6, 1.7),
    "truck": ("vehicle.truck", 0.08, 1, 2.5, 6.9, 2.8),
    "bus": ("vehicle.bus.rigid", 0.05, 0, 2.9, 11.0, 3.5),
    "trailer": ("vehicle.trailer", 0.04, 1, 2.9, 12.0, 3.9),
    "construction_vehicle": ("vehicle.construction", 0.04, 1, 2.8, 6.4, 3.2),
    "pedestrian": ("human.pedestrian.adult", 0.18, 2, 0.7, 0.7, 1.8),
    "motorcycle": ("vehicle.motorcycle", 0.05, 3, 0.8, 2.1, 1.5),
    "bicycle": ("vehicle.bicycle", 0.05, 3, 0.6, 1.7, 1.3),
    "traffic_cone": ("movable_object.trafficcone", 0.08, 4, 0.4, 0.4, 1.1),
    "barrier": ("movable_object.barrier", 0.09, 4, 2.5, 0.5, 1.0),
}
_CATEGORIES, _SHARES, _USUAL, *_SIZES = map(np.array, zip(*_CLASSES.values(), strict=True))
_ATTRIBUTES = ["vehicle.moving", "vehicle.parked", "pedestrian.moving", "cycle.with_rider", ""]
_KINDS = [
    "scene",
    "sample",
    "sample_data",
    "sample_annotation",
    "instance",
    "category",
    "attribute",
    "sensor",
]
_LARGE = "sample", "sample_data", "ego_pose", "sample_annotation", "instance"
_FOUR_DIGITS = np.array([f"{n:04d}" for n in range(10_000)], "S4")
_HEX = np.array([f"{n:02x}" for n in range(256)], "S2")


def _bytes(texts: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(texts).view(np.uint8).reshape(len(texts), -1)


def _choice(texts: list[str], chosen: np.ndarray) -> np.ndarray:
    width = max(map(len, texts))
    return _bytes(np.array([text.ljust(width) for text in texts], "S"))[chosen.astype(int)]


def _tokens(kind: str, numbers: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
    seeds = (np.asarray(numbers) * len(_KINDS) + _KINDS.index(kind) + 1).astype(np.uint64)
    words = seeds[:, None] * np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)
    text = np.full((len(seeds), 34), ord('"'), np.uint8)
    text[:, 1:33] = _bytes(_HEX[words.astype(">u8").view(np.uint8)])
    if is_set is not None:
        text[~is_set] = list(b'""'.ljust(34))
    return text


def _token(kind: str, number: int) -> str:
    return _tokens(kind, np.array([number])).tobytes().decode().strip('"')


def _digits(values: np.ndarray, count: int) -> np.ndarray:
    groups = [values // 10**power % 10_000 for power in range(count - 4, -1, -4)]
    return _bytes(_FOUR_DIGITS[np.stack(groups, 1)])


def _numbers(values: np.ndarray, decimals: int) -> list:
    """One number or a list for each row. Numbers of 1,000 or more keep four decimals fewer."""
    if values.ndim == 2:
        parts = [part for column in values.T for part in (", ", *_numbers(column, decimals))]
        return ["[", *parts[1:], "]"]
    size = np.abs(values)
    if size.max() >= 1000:
        whole, decimals = _digits(size.astype(int), 4), max(decimals - 4, 4)
    else:
        texts = [f"{sign}{n}" for n in range(int(size.max()) + 1) for sign in ("", "-")]
        whole = _choice(
            [text.rjust(len(texts[-1])) for text in texts], 2 * size.astype(int) + (values < 0)
        )
    return [whole, ".", _digits((size % 1 * 10.0**decimals).astype(np.int64), decimals)]


def _records(count: int, gap: str, **fields: object) -> bytes:
    """JSON objects, each followed by a comma and a line feed."""
    parts: list = []
    for key, value in fields.items():
        parts += [
            f'{"," + gap if parts else "{"}"{key}": ',
            *(value if isinstance(value, list) else [value]),
        ]
    parts = [
        np.frombuffer(p.encode(), np.uint8) if isinstance(p, str) else p for p in [*parts, "},\n"]
    ]
    return np.hstack([np.broadcast_to(part, (count, part.shape[-1])) for part in parts]).tobytes()


def _quaternions(yaw: np.ndarray) -> np.ndarray:
    return np.c_[np.cos(yaw / 2), 0 * yaw, 0 * yaw, np.sin(yaw / 2)]


def _write_scene(
    files: dict, scene: int, first: int, length: int, objects: int, records: int, gap: str
) -> dict:
    """Add one scene to the large tables, and give its annotations."""
    rng, steps, fine = np.random.default_rng(scene), np.arange(length), 16 if gap == "\n" else 4
    times = _digits(
        1_533_000_000_000_000 + (first + steps) * 500_000 + rng.integers(999, size=length), 16
    )
    ego = np.c_[1500 + steps * 1.5, np.full(length, 1200.0 + scene), np.zeros(length)]

    def add(table: str, count: int, **fields: object) -> None:
        files[table].write(_records(count, gap, **fields))

    def linked(kind: str, numbers: np.ndarray, step: np.ndarray, stride: int) -> dict:
        before, after = (
            _tokens(kind, numbers - stride, step > 0),
            _tokens(kind, numbers + stride, step < length - 1),
        )
        return {"prev": before, "next": after}

    samples = _tokens("sample", first + steps)
    links = linked("sample", first + steps, steps, 1)
    add(
        "sample",
        length,
        token=samples,
        timestamp=times,
        **links,
        scene_token=_tokens("scene", 0 * steps + scene),
    )
    step, sensor = np.divmod(np.arange(length * records), records)
    numbers = first * records + np.arange(len(step))
    own = _tokens("sample_data", numbers)
    add(
        "sample_data",
        len(step),
        token=own,
        sample_token=samples[step],
        ego_pose_token=own,
        calibrated_sensor_token=_tokens("sensor", sensor % 12),
        timestamp=times[step],
        fileformat='"pcd"',
        is_key_frame=_choice(["false", "true"], sensor < 12),
        height="0",
        width="0",
        filename=f'"sweeps/{"synthetic" * (9 if gap == chr(10) else 1)}.pcd"',
        **linked("sample_data", numbers, step, records),
    )
    pose = {
        "rotation": _numbers(_quaternions(rng.normal(0, 0.02, len(step))), fine),
        "translation": _numbers(ego[step], fine),
    }
    add("ego_pose", len(step), token=own, timestamp=times[step], **pose)
    label = rng.choice(len(_CLASSES), objects, p=_SHARES)
    instances = _tokens("instance", scene * objects + np.arange(objects))
    add("instance", objects, token=instances, category_token=_tokens("category", label))
    yaw, speed = (
        rng.uniform(-np.pi, np.pi, objects),
        rng.uniform(0, 2, objects) * np.isin(_USUAL[label], (0, 2, 3)),
    )
    velocity = np.c_[np.cos(yaw), np.sin(yaw), 0 * yaw] * speed[:, None]
    start = ego.mean(0) + rng.uniform(-28, 28, (objects, 3)) * (1, 1, 0) + (0, 0, 1)
    size = np.transpose(_SIZES)[label] * rng.normal(1, 0.06, (objects, 3))
    step, one = np.divmod(np.arange(length * objects), objects)
    centre = start[one] + velocity[one] * (step[:, None] - length / 2) / 2
    numbers = first * objects + np.arange(len(step))
    lists = [
        json.dumps([_token("attribute", at)] if name else []) for at, name in enumerate(_ATTRIBUTES)
    ]
    add(
        "sample_annotation",
        len(step),
        token=_tokens("sample_annotation", numbers),
        sample_token=samples[step],
        instance_token=instances[one],
        visibility_token='"4"',
        attribute_tokens=_choice(lists, _USUAL[label[one]]),
        translation=_numbers(centre, 4),
        size=_numbers(size[one], 4),
        rotation=_numbers(_quaternions(yaw[one]), fine),
        **linked("sample_annotation", numbers, step, objects),
        num_lidar_pts=_choice(["0", "25"], rng.random(len(step)) > 0.05),
        num_radar_pts="0",
    )
    return {
        "samples": samples,
        "ego": ego,
        "centre": centre,
        "label": label,
        "size": size,
        "yaw": yaw,
        "velocity": velocity,
    }


def _results(
    truth: dict, rng: np.random.Generator, boxes: int, noise: float, decimals: int
) -> bytes:
    """Most objects once, with errors, and false boxes of lower scores for the rest."""
    objects, length = len(truth["label"]), len(truth["ego"])
    step, slot = np.divmod(np.arange(length * boxes), boxes)
    one, count = slot % objects, len(step)
    is_real = (slot < objects) & (rng.random(count) < 0.85)
    near = truth["centre"][step * objects + one] + rng.normal(0, 0.3 * noise, (count, 3))
    anywhere = truth["ego"][step] + rng.uniform(-40, 40, (count, 3)) * (1, 1, 0.02)
    attribute = np.where(rng.random(count) < 0.1, 0, _USUAL[truth["label"][one]])
    text = _records(
        count,
        " ",
        sample_token=truth["samples"][step],
        translation=_numbers(np.where(is_real[:, None], near, anywhere), decimals),
        size=_numbers(truth["size"][one] * rng.uniform(0.85, 1.15, (count, 3)), decimals),
        rotation=_numbers(
            _quaternions(truth["yaw"][one] + rng.normal(0, 0.2 * noise, count)), decimals
        ),
        velocity=_numbers(truth["velocity"][one, :2] + rng.normal(0, 0.3, (count, 2)), decimals),
        detection_name=_choice([*map(json.dumps, _CLASSES)], truth["label"][one]),
        detection_score=_numbers(
            np.where(is_real, rng.beta(4, 2, count), rng.beta(1, 6, count)), max(decimals, 8)
        ),
        attribute_name=_choice([*map(json.dumps, _ATTRIBUTES)], attribute),
    )
    size = len(text) // length
    lists = (text[at * size : (at + 1) * size - 2] for at in range(length))
    return b"".join(
        b"%b: [%b],\n" % (key.tobytes(), own)
        for key, own in zip(truth["samples"], lists, strict=True)
    )


def write_nuscenes(
    folder: Path,
    lengths: list[int],
    scored: int,
    objects: int,
    boxes: int,
    noises: dict[str, float],
    is_full: bool,
) -> None:
    """Write the tables of scenes of these lengths, and a submission for the first `scored`.

    `noises` is by the submission's file. `is_full` gives as many sensor records and digits as the
    real tables have.
    """
    version = folder / "v1.0-mini"
    version.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        files = {
            table: stack.enter_context(open(version / f"{table}.json", "wb")) for table in _LARGE
        }
        files |= {name: stack.enter_context(open(folder / name, "wb")) for name in noises}
        for name, file in files.items():
            file.write(
                b'{"meta": {"use_lidar": true}, "results": {\n' if name in noises else b"[\n"
            )
        for scene, length in enumerate(lengths):
            sizes = length, objects, *((77, "\n") if is_full else (2, " "))
            truth = _write_scene(files, scene, sum(lengths[:scene]), *sizes)
            for name, noise in noises.items() if scene < scored else ():
                files[name].write(
                    _results(
                        truth, np.random.default_rng([1, scene]), boxes, noise, 16 if is_full else 4
                    )
                )
        for name, file in files.items():
            file.seek(-2, 1)
            file.write(b"\n}}\n" if name in noises else b"\n]\n")
    names, sensors = (
        [f"drive-{scene:04d}" for scene in range(len(lengths))],
        range(12 if is_full else 2),
    )
    small = {
        "scene": [{"name": name} for name in names],
        "category": [{"name": name} for name in _CATEGORIES.tolist()],
        "attribute": [{"name": name} for name in _ATTRIBUTES[:-1]],
        "sensor": [
            {"channel": f"CAM_{n}" if n else "LIDAR_TOP", "modality": "camera" if n else "lidar"}
            for n in sensors
        ],
        "calibrated_sensor": [{"sensor_token": _token("sensor", n)} for n in sensors],
    }
    for table, rows in small.items():
        kind = table.removeprefix("calibrated_")
        rows = [{"token": _token(kind, at), **row} for at, row in enumerate(rows)]
        (version / f"{table}.json").write_text(json.dumps(rows, indent=0) + "\n")
    (version / "splits.json").write_text(
        json.dumps({"scored": names[:scored], "first": names[:1]}) + "\n"
    )


if __name__ == "__main__":
    models = {"results_nusc.json": 1.0, "results_b.json": 3.0}
    write_nuscenes(Path(__file__).parent / "nuscenes", [4] * 4, 4, 16, 20, models, is_full=False)
