"""With this folder first on the path, `import faster_coco_eval` gives the drop-in."""

from cveval.compat.switch import stand_in

stand_in(__name__)
