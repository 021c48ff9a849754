import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from cveval.cli.main import main

ROOT = Path(__file__).parent.parent
# Tests wait for state, never for time. This limit only ends a hang, however busy the machine is.
HANG_SECONDS = 1800
for limit in ("COMM__TIMEOUTS__CONNECT", "COMM__TIMEOUTS__TCP", "SCHEDULER__WORKER_TTL"):
    os.environ.setdefault(f"DASK_DISTRIBUTED__{limit}", f"{HANG_SECONDS}s")

# No deadline, since an example may be the one that compiles a kernel.
settings.register_profile(
    "seeded", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public reference sets, which is not part of the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the reference sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def datasets():
    return ROOT / "datasets"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("detect", gt, pred, "--json", "-").json`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that lacks an oracle fails, since a skip would hide that it never ran."""
    return _without_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips((yield))


def _without_skips(report):
    if os.environ.get("CI") and report.skipped and "could not import" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of ids: gzip and zip hold the time, and all workers must collect the same."""
    return argname if isinstance(val, bytes) else None
