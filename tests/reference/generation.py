"""Precision, recall, density and coverage from every distance, each taken by subtraction."""

import numpy as np


def neighbour_scores(real, fake, neighbours, is_closed):
    def distances(x, y):
        return np.square(x[:, None].astype(float) - y).sum(axis=2)

    of_real, of_fake = (np.sort(distances(side, side))[:, neighbours] for side in (real, fake))
    across, is_within = distances(real, fake), np.less_equal if is_closed else np.less
    return {
        "precision": is_within(across, of_real[:, None]).any(axis=0).mean(),
        "recall": is_within(across, of_fake).any(axis=1).mean(),
        "density": (across < of_real[:, None]).sum(axis=0).mean() / neighbours,
        "coverage": (across.min(axis=1) < of_real).mean(),
    }
