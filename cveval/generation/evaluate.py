"""`evaluate_generation`: from two sets of features to a result."""

from cveval.base.aliases import ArraySource
from cveval.base.options import NeighbourConvention
from cveval.base.threads import thread_count
from cveval.generation.features import read_features
from cveval.generation.result import GenerationResult
from cveval.generation.task import GenerationTask
from cveval.io.given import takes_files
from cveval.running.runner import Progress


@takes_files
def evaluate_generation(
    real: ArraySource,
    fake: ArraySource,
    *,
    subset_size: int | None = None,
    neighbours: int | None = None,
    convention: NeighbourConvention = "prdc",
    threads: int | None = None,
    progress: Progress = None,
) -> GenerationResult:
    """FID, KID, precision, recall, density and coverage of two sets of features, in float64.

    Parameters
    ----------
    real, fake
        Arrays, tensors or `.npy` files with a row of features for each image. The sets may differ
        in size. Either may be pytorch-fid's `.npz` file of `mu` and `sigma`, which gives only FID.
    subset_size
        Of each of KID's 100 subsets. By default 1,000, or the smaller set's size if that is less.
    neighbours
        A row's ball reaches to this many other rows of its set. By default, the convention's.
    convention
        Whose precision and recall: "prdc" has 5 neighbours, and "torch-fidelity" has 3 and counts
        a row on the surface of a ball as inside it.
    threads
        For the search for neighbours. NumPy's matrix products have threads of their own.
    progress
        Called with the steps done and their total, on any of the threads.

    Returns
    -------
    GenerationResult
        The sets are not paired, so it has no `per_image`, and `slices`, `bootstrap` and `compare`
        refuse it.

    Raises
    ------
    InputError
        If the sets have different numbers of features, a value that is not finite, or fewer than
        two rows.

    References
    ----------
    FID is that of Heusel et al. (2017), and KID that of Binkowski et al. (2018). Kynkaanniemi et
    al. (2019) define precision and recall, and Naeem et al. (2020) density and coverage.

    Examples
    --------
    >>> import numpy as np
    >>> real = np.random.default_rng(0).normal(size=(50, 4))
    >>> round(evaluate_generation(real, real + 0.5).summary["FID"], 6)
    1.0
    """
    task = GenerationTask.from_options(
        subset_size=subset_size, neighbours=neighbours, convention=convention
    )
    threads = thread_count(threads)
    sets = read_features(real, "real"), read_features(fake, "fake")
    return task.score_sets(*sets, threads, progress)
