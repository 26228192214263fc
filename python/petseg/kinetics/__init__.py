"""Input functions and kinetic models."""
