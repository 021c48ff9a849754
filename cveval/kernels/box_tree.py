"""Searches a tree of bounding boxes."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import trailing_zeros
from cveval.jit.types import F64_2D, I64_1D, Out


@kernel
def search_tree(
    nodes: F64_2D, members: I64_1D, queries: F64_2D, start: int, out: Out[I64_1D]
) -> int:
    """List the members that touch each query from `start` on, and return the next query to do.

    Boxes are xyxy. Node 1 is the root, node i covers 2i and 2i + 1, and the last nodes are the
    `members` themselves. `out[0]` gets the number of pairs, and those follow it, each as
    `query << 32 | member`. A query is begun only while there is room for every member.
    """
    count = 0
    for query in range(start, queries.shape[0]):
        if count + members.size >= out.size:
            return query
        box, node = queries[query], 1
        while node:
            across = (nodes[node, 0] <= box[2]) & (box[0] <= nodes[node, 2])
            if across & (nodes[node, 1] <= box[3]) & (box[1] <= nodes[node, 3]):
                if node < members.size:
                    node *= 2
                    continue
                count += 1
                out[count] = query << 32 | members[node - members.size]
            # On to the sibling of the nearest ancestor that is a first child.
            node = (node + 1) >> trailing_zeros(node + 1)
            node = 0 if node == 1 else node
        out[0] = count
    return queries.shape[0]
