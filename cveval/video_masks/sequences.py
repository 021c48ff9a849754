"""Finds the sequences of both sides, in folders or in memory, and pairs their frames."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from cveval.base.aliases import Array, PathLike
from cveval.base.tensors import as_array
from cveval.base.text import counted
from cveval.errors import InputError, brief, some
from cveval.images.image import has_channels
from cveval.io.folders import list_files
from cveval.io.lists import read_image_set
from cveval.io.paths import absolute, check_exists, is_file, is_folder
from cveval.io.video_sets import LEAST_FRAMES, image_sets, masks_folder
from cveval.video_masks.frames import Frame

_EXTENSIONS = (".png", ".bmp", ".tif", ".tiff", ".npy")
_DIGITS = re.compile(r"([0-9]+)")
# A line of DAVIS 2016's lists names a frame and its mask.
_LISTED_FRAME = re.compile(r".*/Annotations/[^/]+/([^/]+)/[^/]+\.png")


class Video(NamedTuple):
    """One side of a sequence: a folder with the names of its files, or else a list of arrays."""

    # What messages call it.
    where: str
    source: str | list[Array]
    files: Sequence[str] = ()

    def length(self) -> int:
        return len(self.files if isinstance(self.source, str) else self.source)


class SequencePair(NamedTuple):
    """A sequence to score. A side is a folder, with a file for each frame, or a list of arrays."""

    # Empty unless the input names it.
    name: str
    gt: str | list[Array]
    pred: str | list[Array]
    gt_files: Sequence[str]
    pred_files: Sequence[str]
    # What messages call the two sides.
    where: tuple[str, str]
    # Its share of the threads, by its length.
    threads: int = 1

    def frames(self) -> list[tuple[Frame, Frame | None]]:
        """Pair the frames. The first and the last are not scored, and so have no prediction."""
        gt = _frames(self.gt, self.gt_files, self.where[0])
        pred = _frames(self.pred, self.pred_files, self.where[1])
        return list(zip(gt, [None, *pred[1:-1], None], strict=True))


def _frames(source: str | list[Array], files: Sequence[str], where: str) -> list[Frame]:
    if isinstance(source, str):
        return [os.path.join(source, name) for name in files]
    return [(f"{where}, frame {at}", array) for at, array in enumerate(source)]


class _Side(NamedTuple):
    where: str
    # A number stands for the name of a sequence that has none.
    videos: dict[Any, Video]
    is_single: bool = False


def paired_sequences(
    gt: object, pred: object, image_set: PathLike | Iterable[str] | None, threads: int
) -> tuple[list[SequencePair], list[str]]:
    """Give the sequences to score, and the warnings about how they were found."""
    true, given = _side(gt, "gt"), _side(pred, "pred")
    lists = image_sets(true.where) if isinstance(gt, str | os.PathLike) else {}
    if true.is_single and given.is_single:
        given = given._replace(videos=dict(zip(true.videos, given.videos.values(), strict=True)))
    if image_set is not None:
        names = _chosen(true, _listed(image_set, lists))
    else:
        names = _names_to_score(true, given, lists)
    if absent := [name for name in names if name not in given.videos]:
        raise InputError(
            f"{given.where} has no prediction for {len(absent)} of {len(names)} sequences: "
            f"{some(absent)}. It has {some(given.videos, 3)}. Add them, or name the sequences to "
            "score with image_set (--image-set)."
        )
    extra = [name for name in given.videos if name not in true.videos]
    if extra and isinstance(extra[0], int):
        raise InputError(
            f"There are {len(true.videos)} sequences of ground truth and {len(given.videos)} of "
            "predictions. Give as many of each."
        )
    total = sum(true.videos[name].length() for name in names)
    pairs = [
        _paired(name, true.videos[name], given.videos[name])._replace(
            threads=-(-threads * true.videos[name].length() // total)
        )
        for name in names
    ]
    warnings = []
    if extra and image_set is None and not true.is_single:
        warnings.append(
            f"{given.where} has sequences with no ground truth, which are left out: {some(extra)}."
        )
    return pairs, warnings


def _names_to_score(true: _Side, given: _Side, lists: dict[str, str]) -> list[Any]:
    """Take all, unless the predictions are one named folder, or just those of an official list."""
    shared = [name for name in true.videos if name in given.videos]
    if shared and len(shared) < len(true.videos):
        is_named = given.is_single and isinstance(shared[0], str)
        if is_named or any({*_read_list(path)} == {*shared} for path in lists.values()):
            return shared
    return list(true.videos)


def _listed(image_set: PathLike | Iterable[str], lists: dict[str, str]) -> list[str]:
    if not isinstance(image_set, str | os.PathLike):
        return _read_list(image_set)
    if not is_file(name := os.fspath(image_set)):
        return _read_list(lists[name]) if name in lists else [name]
    if _year(absolute(name)) == "2016" and "2017" in map(_year, lists.values()):
        raise InputError(
            f"{name} is a list of DAVIS 2016, but the ground truth is of 2017, which has other "
            "objects. Give the masks of DAVIS 2016, or else a copy of the list in another folder."
        )
    return _read_list(name)


def _year(list_path: str) -> str:
    return os.path.basename(os.path.dirname(list_path))


def _read_list(source: PathLike | Iterable[str]) -> list[str]:
    lines = read_image_set(source)
    return [found[1] if (found := _LISTED_FRAME.fullmatch(line)) else line for line in lines]


def _chosen(true: _Side, names: list[str]) -> list[str]:
    wanted = dict.fromkeys([*filter(None, names)] or names)
    if unknown := [name for name in wanted if name not in true.videos]:
        raise InputError(
            f"{true.where} has no sequence {some(unknown)}. image_set (--image-set) must be a file "
            "that lists its sequences, the name of such a file in ImageSets, or their names."
        )
    return [name for name in true.videos if name in wanted]


def _paired(name: str | int, gt: Video, pred: Video) -> SequencePair:
    if gt.length() < LEAST_FRAMES:
        raise InputError(
            f"{gt.where} has {counted(gt.length(), 'frame')}, but the first and the last are never "
            "scored. Give whole sequences. Test sets publish only the first frame."
        )
    true, given = _order(gt), _order(pred)
    kinds = Counter(key[::2] for key in true)
    if 1 < len(kinds) < len(true):
        odd = [one for key, one in true.items() if key[::2] != kinds.most_common(1)[0][0]]
        raise InputError(
            f"{gt.where}: {some(odd)} would be among the frames, but the others are named in "
            "another way. Keep only the masks here."
        )
    pred_files = list(given.values())
    if gt.files and pred.files:
        pred_files = _predicted_files(true, given, pred.where)
    elif gt.length() != pred.length():
        raise InputError(
            f"{gt.where} has {gt.length()} frames, but {pred.where} has {pred.length()}. Give a "
            "prediction for each, also for the first and the last, which are not scored."
        )
    own = name if isinstance(name, str) else ""
    where = gt.where, pred.where
    return SequencePair(own, gt.source, pred.source, list(true.values()), pred_files, where)


def _order(video: Video) -> dict[tuple[Any, ...], str]:
    """Sort files by the numbers in their names, however those are padded."""
    found: dict[tuple[Any, ...], str] = {}
    for name in video.files:
        words: list[Any] = _DIGITS.split(name.rpartition(".")[0])
        words[1::2] = map(int, words[1::2])
        if (other := found.setdefault(tuple(words), name)) != name:
            raise InputError(f"{video.where}: {other} and {name} are the same frame. Keep one.")
    return dict(sorted(found.items()))


def _predicted_files(gt: dict[Any, str], pred: dict[Any, str], folder: str) -> list[str]:
    """Further frames may be predicted, since some data sets label only every fifth.

    The first and the last are not scored, but they alone show that both sides count alike.
    """
    (first, *scored, last), true, given = gt, list(gt.values()), list(pred.values())
    is_early = last not in pred and min(pred) <= first
    is_late = first not in pred and max(pred) > last
    if is_early or is_late:
        lacking = f"; if they are, add a mask for {true[-1 if is_early else 0]}"
        raise InputError(
            f"{folder} has the frames {given[0]} to {given[-1]}, but its ground truth has "
            f"{true[0]} to {true[-1]}, so they may be other frames. Name each as its ground truth"
            f"{lacking if gt.keys() & pred.keys() else ''}."
        )
    if absent := [gt[key] for key in scored if key not in pred]:
        raise InputError(
            f"{folder} has no prediction for {counted(len(absent), 'frame')}: {some(absent)}. "
            "Write a mask for every frame, of zeros where nothing is found."
        )
    return [pred.get(key, "") for key in gt]


def _side(given: Any, name: str) -> _Side:
    if isinstance(given, str | os.PathLike):
        return _folder_side(masks_folder(os.fspath(given)), is_gt=name == "gt")
    if isinstance(given, Mapping):
        videos = {str(key): _video(one, f"{name}[{brief(key)}]") for key, one in given.items()}
        if not videos:
            raise InputError(f"{name} is empty. Give at least one sequence.")
        return _Side(name, videos)
    if isinstance(given, Iterable) and not hasattr(given, "shape"):
        given = list(given)
        if given and _is_sequence(given[0]):
            return _Side(name, {at: _video(one, f"{name}[{at}]") for at, one in enumerate(given)})
    return _Side(name, {0: _video(given, name)}, is_single=True)


def _is_sequence(member: Any) -> bool:
    """Tell whether a member of a list is a whole sequence, and not one of its frames."""
    if isinstance(member, list | tuple):
        return bool(member) and len(_shape(member[0])) >= 2
    shape = _shape(member)
    # A frame may have one channel, as its first or its last axis.
    is_frame = len(shape) < 3 or (len(shape) == 3 and 1 in (shape[0], shape[2]))
    return isinstance(member, str | os.PathLike) or not is_frame


def _shape(value: Any) -> tuple[int, ...]:
    if hasattr(value, "getbands"):
        return value.height, value.width
    if isinstance(value, list | tuple):
        return (len(value), *_shape(value[0])) if value else (0,)
    return tuple(getattr(value, "shape", ()))


def _video(given: Any, where: str) -> Video:
    if isinstance(given, str | os.PathLike):
        side = _folder_side(os.fspath(given), is_gt=False)
        if not side.is_single:
            raise InputError(f"{side.where} holds folders. Give that of one sequence as {where}.")
        return next(iter(side.videos.values()))
    if isinstance(given, list | tuple):
        return Video(where, [as_array(one, f"{where}[{at}]") for at, one in enumerate(given)])
    array = as_array(given, where)
    while array.ndim > 3 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if array.ndim != 3 or has_channels(array, False):
        raise InputError(
            f"{where} has the shape {array.shape}, but a sequence is (frames, height, width), with "
            "an object's id in each pixel. Give a batch as a list of sequences, and take the "
            "argmax of a plane for each object."
        )
    return Video(where, list(array))


def _folder_side(folder: str, is_gt: bool) -> _Side:
    """Each folder that holds masks is a sequence."""
    check_exists(folder)
    if not is_folder(folder):
        raise InputError(f"{folder} is a file. Give the folder that holds a sequence's frames.")
    videos: dict[str, Video] = {}
    names: dict[str, list[str]] = {}
    for stem, paths in list_files(folder, _EXTENSIONS).items():
        if (name := stem.rpartition("/")[0]) not in videos:
            place = os.path.dirname(paths[0])
            videos[name] = Video(place, place, names.setdefault(name, []))
        names[name] += map(os.path.basename, paths)
    if not videos:
        raise InputError(
            f"{folder}: there are no masks here. Give a folder of PNG files for each sequence."
        )
    if (loose := videos.pop("", None)) and not videos:
        return _Side(folder, {os.path.basename(absolute(folder)): loose}, is_single=True)
    if loose and is_gt and loose.length() >= LEAST_FRAMES:
        raise InputError(
            f"{folder} holds frames, and also folders of frames: {some(sorted(videos))}. Give one "
            "sequence, or a folder of sequences."
        )
    return _Side(folder, dict(sorted(videos.items())))
