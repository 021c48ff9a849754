import argparse
import importlib
import time

import numpy as np

parser = argparse.ArgumentParser(description="Run one fuzzer for a while.")
parser.add_argument("name", help="a module of tests.fuzz")
parser.add_argument("seconds", type=float, help="of processor time")
parser.add_argument("--seed", type=int, default=0)

if __name__ == "__main__":
    args = parser.parse_args()
    trial = importlib.import_module(f"tests.fuzz.{args.name}").trial
    trials = accepted = 0
    while time.process_time() < args.seconds:
        try:
            accepted += trial(np.random.default_rng([args.seed, trials]))
        except BaseException:
            print(f"stopped at np.random.default_rng([{args.seed}, {trials}])")
            raise
        trials += 1
    print(f"{args.name}: {trials} trials, {accepted} accepted, no disagreement")
