from .images.nifti import write_frames as write_frames
from .images.nifti import write_labels as write_labels
from .images.scans import load_scan as load_scan
from .labels.label_tables import read_label_table as read_label_table
from .labels.loading import load_labels as load_labels
from .text.classes import load_classes as load_classes
from .text.classes import write_classes as write_classes
from .text.timing_files import load_timing as load_timing
