"""With this folder first on the path, `import xtcocotools` gives the drop-in."""

from cveval.compat.switch import stand_in

stand_in(__name__)
