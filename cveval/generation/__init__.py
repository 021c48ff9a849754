"""Image generation: FID, KID and nearest-neighbour metrics of two sets of features."""
