"""The assignment of greatest weight, on the whole matrix, with SciPy's rule for ties."""

import numpy as np

from cveval.base.aliases import Array


def assignment(weights: Array) -> tuple[Array, Array]:
    """The rows, in ascending order, and the column of each."""
    height, width = weights.shape
    if width < height:
        columns, rows = assignment(weights.T)
        return np.sort(rows), columns[np.argsort(rows)]
    row_price, price = np.zeros(height), np.zeros(width)
    column_of, row_of = np.full(height, -1), np.full(width, -1)
    for first in range(height):
        distance, via = np.full(width, np.inf), np.full(width, -1)
        waiting, closed, row, reached = list(range(width))[::-1], [], first, 0.0
        while row >= 0:
            lengths = reached - weights[row] - row_price[row] - price
            nearer = [column for column in waiting if lengths[column] < distance[column]]
            distance[nearer], via[nearer] = lengths[nearer], row
            reached = distance[waiting].min()
            nearest = [column for column in waiting if distance[column] == reached]
            column = [nearest[0], *(one for one in nearest if row_of[one] < 0)][-1]
            waiting[waiting.index(column)] = waiting[-1]
            waiting.pop()
            closed.append(column)
            row = row_of[column]
        row_price[first] = reached
        row_price[row_of[closed[:-1]]] += reached - distance[closed[:-1]]
        price[closed] -= reached - distance[closed]
        while column >= 0:
            row = row_of[column] = via[column]
            column, column_of[row] = column_of[row], column
    return np.arange(height), column_of
