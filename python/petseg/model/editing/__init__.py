"""The edits of a segmentation: `methods` offers them, and `steps` carries them out."""
