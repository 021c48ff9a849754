"""`pycocotools.ovis`, which OVIS's fork of pycocotools adds."""

from cveval.compat.pycocotools.ytvos import YTVOS


class OVIS(YTVOS):
    """A data set of videos whose tracks state their occlusion."""

    def _empty(self) -> "OVIS":
        return OVIS()
