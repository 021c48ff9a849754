"""Finds the frames of a video among the images of a folder."""

import os

from cveval.drawing.canvas import Photographs


def frame_names(photographs: Photographs, video: str, is_only: bool) -> list[str]:
    """Name, in order, the images in the first folder that is, or lies in, one named for the video.

    Videos share the names of their frames, so a frame's own name is no evidence. The frames of
    the only video may also lie right in the folder that was given.
    """
    video, folders = video.rpartition("/")[2], dict[str, list[str]]()
    for name in photographs.paths:
        folders.setdefault(name.rpartition("/")[0], []).append(name)
    own = [folder for folder in folders if video in folder.split("/")]
    given = os.path.abspath(photographs.folder or "").split(os.sep)
    if not own and (video in given[-2:] or is_only):
        own = [folder for folder in folders if not folder or video == given[-1]]
    return sorted(folders[min(own)], key=lambda name: (len(name), name)) if own else []
