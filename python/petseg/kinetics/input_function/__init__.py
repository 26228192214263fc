"""The arterial input function, from the image."""
