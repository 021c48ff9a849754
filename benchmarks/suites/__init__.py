"""Each module here has a list `BENCHMARKS`.

A module imports libraries inside its functions only: it is loaded in every timed process, and
no entrant should pay for another's imports.
"""
