"""The plain values that the stages hand on: grids, scans, curves, hierarchies and segmentations."""
