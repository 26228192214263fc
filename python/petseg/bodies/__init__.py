"""Telling the subjects from the air around them, and reading their voxels' curves."""
