"""Organs and their time-activity curves from dynamic total-body PET, with no training data."""

import lazy_loader

from petseg._base import readers

# The names are those of __init__.pyi, imported on first use so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

readers.register(
    labels="petseg.io.labels.loading:load_labels",
    names="petseg.io.labels.label_tables:read_label_table",
    edits="petseg.store.edit_lists:read_edits",
)
