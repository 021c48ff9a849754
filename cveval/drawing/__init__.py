"""Charts as plain values, and the Matplotlib figures and pictures that show them."""
