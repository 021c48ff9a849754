"""Drop-ins for other evaluators. Importing them patches nothing; `install` does that.

Each of `pycocotools`, `faster_coco_eval`, `lvis`, `xtcocotools` and `torchmetrics` in here stands
for the package of that name. The names of pycocotools are also offered directly.
"""

import sys

from cveval.compat.pycocotools import coco, cocoeval, mask
from cveval.compat.pycocotools.coco import COCO
from cveval.compat.pycocotools.cocoeval import COCOeval, Params
from cveval.compat.switch import install, uninstall

__all__ = ["COCO", "COCOeval", "Params", "coco", "cocoeval", "install", "mask", "uninstall"]

# As with `os.path`, `from cveval.compat.coco import COCO` finds the module under its short name.
sys.modules.update({f"{__name__}.{name}": globals()[name] for name in ("coco", "cocoeval", "mask")})
