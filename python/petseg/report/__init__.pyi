from . import comparison as comparison
from .page import html as html
from .plots import plot_curves as plot_curves
from .plots import plot_projections as plot_projections
from .plots import plot_slices as plot_slices
from .poster import picture as picture
from .text import methods_paragraph as methods_paragraph
from .text import warnings_of as warnings_of
