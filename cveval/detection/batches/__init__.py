"""The parts of `DetectionEvaluator`: its batches, its matched shards and its saved state."""
