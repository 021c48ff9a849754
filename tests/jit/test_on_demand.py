"""Compiling on first use."""

import os
import signal

import pytest

from cveval.jit.interrupts import deferred_interrupts


def test_code_is_kept_until_it_is_stale_or_damaged(sample):
    assert sample.run() == "compiling 1 numba"
    assert sample.run() == "1 numba"
    for suffix in ("nbc", "nbi"):
        (stored,) = sample.root.glob(f"cache/**/*.{suffix}")
        os.truncate(stored, stored.stat().st_size // 2)
        assert sample.run() == "compiling 1 numba"
    assert sample.run() == "1 numba"
    assert sample.run(position=1, NUMBA_BOUNDSCHECK="1") == "compiling IndexError"
    sample.set_constant(2)
    assert sample.run() == "compiling 2 numba"


def test_it_compiles_with_nowhere_to_write_and_the_jit_disabled(sample):
    # Numba tries NUMBA_CACHE_DIR, the package's folder, and then the user's.
    blocked = sample.package / "kernels" / "__pycache__"
    blocked.touch()
    folders = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked / "x"))
    assert sample.run(NUMBA_DISABLE_JIT="1", **folders) == "compiling 1 numba"


def test_ctrl_c_stops_a_compile_and_the_next_call_works(sample):
    before = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
compile_listeners.append(lambda _: signal.raise_signal(signal.SIGINT))
try:
    add(np.zeros(8, np.uint8), 0)
except KeyboardInterrupt:
    print("interrupted")
compile_listeners.pop()
"""
    assert sample.run(before=before) == "compiling interrupted compiling 1 numba"


def test_ctrl_c_stops_a_compile_on_another_thread(sample):
    before = """
import signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
compiling, interrupted = threading.Event(), threading.Event()

# Ctrl-C comes just when the main thread would have to wait for the compile.
class Lock:
    held = sys.modules["cveval.jit.kernel"]._loading

    def __enter__(self):
        if not self.held.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)

    def __exit__(self, *_):
        self.held.release()

sys.modules["cveval.jit.kernel"]._loading = Lock()

def interrupt(_):
    compiling.set()
    interrupted.wait()

def work():
    try:
        add(np.zeros(8, np.uint8), 0)
    except InterruptedError:
        print("abandoned")

compile_listeners[:] = [interrupt]
(worker := threading.Thread(target=work)).start()
compiling.wait()
try:
    add(np.zeros(8, np.uint8), 0)
except KeyboardInterrupt:
    interrupted.set()
worker.join()
compile_listeners.clear()
"""
    assert sample.run(before=before) == "abandoned 1 numba"


def test_ctrl_c_in_a_finaliser_is_not_lost():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), deferred_interrupts():
            Finalised()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
