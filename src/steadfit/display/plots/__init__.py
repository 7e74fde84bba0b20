"""The panels, and the figures that hold them."""
