"""Reads tracks: the files of MOTChallenge, KITTI and BDD100K, tables and arrays."""
