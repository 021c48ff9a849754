"""What it means that today's output holds all that a stored sample does."""

import pytest


def assert_holds(now, stored, place):
    """Keys may be added, and nothing else may change."""
    if isinstance(stored, dict):
        assert stored.keys() <= now.keys(), place
        for key, value in stored.items():
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(stored, list):
        assert len(now) == len(stored), place
        for number, (ours, theirs) in enumerate(zip(now, stored, strict=True)):
            assert_holds(ours, theirs, f"{place}[{number}]")
    else:
        assert now == (pytest.approx(stored, rel=1e-12) if type(stored) is float else stored), place
