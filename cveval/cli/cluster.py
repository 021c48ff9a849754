"""`--scheduler`: runs a command on a Dask cluster."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from cveval.errors import InputError, import_extra

if TYPE_CHECKING:
    from distributed import Client

scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Share the work among the workers of this Dask scheduler, such as tcp://HOST:8786.",
)


@contextlib.contextmanager
def connected(address: str | None) -> Iterator["Client | None"]:
    """Yield the `executor` for the flag's value: a client of that scheduler, or None."""
    if address is None:
        yield None
        return
    from concurrent.futures import CancelledError

    distributed = import_extra("distributed", "dask")
    try:
        if not address.strip():
            raise ValueError("the address is empty")
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}). Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        try:
            yield client
        except (distributed.KilledWorker, CancelledError, ConnectionError, ImportError) as error:
            raise InputError(
                f"{address}: the cluster did not finish ({error or 'its work was cancelled'}). "
                "Check the logs of the workers, their memory, and their packages."
            ) from None
