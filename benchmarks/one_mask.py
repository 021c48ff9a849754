"""The drop-in's functions of one mask beside pycocotools': python -m benchmarks.one_mask"""

import time
import timeit
from functools import partial

import numpy as np
from pycocotools import mask as official

from cveval.compat import mask


def main() -> None:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    parts = [(60 * circle + centre).round(2).ravel().tolist() for centre in (200, 250)]
    rles = official.frPyObjects(parts, 480, 640)
    calls = {
        "area": (rles[0],),
        "toBbox": (rles[0],),
        "decode": (rles[0],),
        "encode": (official.decode(rles[0]),),
        "frPyObjects": (parts[:1], 480, 640),
        "merge of one": (rles[:1],),
        "merge of two": (rles,),
    }
    print(f"{'CPU microseconds':16}{'drop-in':>9}{'pycocotools':>13}{'ratio':>7}")
    for name, arguments in calls.items():
        jobs = (partial(getattr(one, name.split()[0]), *arguments) for one in (mask, official))
        ours, theirs = (
            min(timeit.repeat(job, timer=time.thread_time, number=200, repeat=7)) * 5000
            for job in jobs
        )
        print(f"{name:16}{ours:9.1f}{theirs:13.1f}{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
