"""With this folder first on the path, `import pycocotools` gives `cveval.compat`."""

from cveval.compat import install

install()
