"""The files of MOTChallenge, and arrays with the same columns."""
