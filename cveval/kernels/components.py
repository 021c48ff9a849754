"""Connected components, by joining the runs of each row to those of the rows before it."""

from cveval.jit.kernel import inline, kernel
from cveval.jit.types import I32_1D, I32_3D, U8_3D, Out


@inline
def _root(parent: I32_1D, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = int(parent[run])
    return run


@inline
def _join(parent: I32_1D, run: int, row: I32_1D, start: int, stop: int) -> None:
    """Join a run to those that a finished row has from `start` up to `stop`."""
    last = 0
    for x in range(max(start, 0), min(stop, row.size)):
        other = int(row[x])
        if other != 0 and other != last:
            a, b = _root(parent, run), _root(parent, other)
            # The earlier run is the root, so a component is numbered by its first pixel.
            parent[max(a, b)] = min(a, b)
        last = other


@kernel
def label_components(
    mask: U8_3D, connectivity: int, labels: Out[I32_3D], parent: Out[I32_1D]
) -> int:
    """Number the components of `mask` in `labels`, zeros of its shape, and return how many.

    `parent` has one entry more than the mask has runs.
    """
    depth, height, width = mask.shape
    runs = 0
    for z in range(depth):
        for y in range(height):
            row, out, x = mask[z, y], labels[z, y], 0
            while x < width:
                if row[x] == 0:
                    x += 1
                    continue
                runs += 1
                parent[runs], start = runs, x
                while x < width and row[x] != 0:
                    out[x] = runs
                    x += 1
                # The row above, and three rows of the slice before.
                for before in range(4):
                    dz, dy = (0, -1) if before == 0 else (-1, before - 2)
                    spare = connectivity + dz - abs(dy)
                    if spare >= 0 and z + dz >= 0 and 0 <= y + dy < height:
                        reach = min(spare, 1)
                        _join(parent, runs, labels[z + dz, y + dy], start - reach, x + reach)
    count = 0
    for run in range(1, runs + 1):
        # A run's parent comes before it, and so holds its final number already.
        if parent[run] == run:
            count += 1
            parent[run] = count
        else:
            parent[run] = parent[parent[run]]
    for z in range(depth):
        for y in range(height):
            row, out = mask[z, y], labels[z, y]
            for x in range(width):
                if row[x] != 0:
                    out[x] = parent[out[x]]
    return count
