"""`cveval generation`."""

from typing import TYPE_CHECKING, Any, get_args

import click

from cveval.base.options import NeighbourConvention
from cveval.cli.options import Decorator, given, threads_option
from cveval.cli.progress import progress_bar
from cveval.cli.scoring import showing

if TYPE_CHECKING:
    from cveval.results.result import Result


def _refused(flag: str, is_flag: bool = False) -> Decorator:
    """A flag of the other tasks, which is not offered here, and says why if it is given."""

    def refuse(ctx: click.Context, param: click.Parameter, value: object) -> None:
        if value:
            raise click.UsageError(
                f"{flag} needs a score for each image, but the two sets of generation are not "
                "paired. Score each group alone; KID_std shows how KID varies."
            )

    return click.option(flag, is_flag=is_flag, hidden=True, expose_value=False, callback=refuse)


@click.command("generation", epilog="real.npy fake.npy --fail-over FID=20")
@click.argument("real")
@click.argument("fake")
@click.option(
    "--subset-size", type=int, metavar="N", help="Of KID's subsets. Default: 1000, or what fits."
)
@click.option(
    "--neighbours", type=int, metavar="K", help="Of each image. Default: the convention's."
)
@click.option(
    "--convention",
    type=click.Choice(get_args(NeighbourConvention)),
    help="Whose precision and recall: prdc has 5 neighbours, torch-fidelity 3. Default: prdc.",
)
@_refused("--interval", is_flag=True)
@_refused("--by")
@_refused("--resample-by")
@threads_option
@showing
def command(real: str, fake: str, **options: Any) -> "Result":
    """Score generated images by their features: FID, KID, precision and recall.

    REAL and FAKE are .npy files with a row of features for each image. Either may be pytorch-fid's
    .npz file of statistics, which gives only FID.
    """
    from cveval.generation.evaluate import evaluate_generation

    with progress_bar("Scoring") as progress:
        return evaluate_generation(real, fake, progress=progress, **given(options))
