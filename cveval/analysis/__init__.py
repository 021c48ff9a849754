"""The questions that follow a score. All of it reads the match table or the per-image counts."""
