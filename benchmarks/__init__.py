"""Measurements on real data. They run the product's own entry points, and hold its accuracy and speed targets."""
