from . import comparison as comparison
from .methods import methods_paragraph as methods_paragraph
from .page import html as html
from .plots import plot_curves as plot_curves
from .plots import plot_projections as plot_projections
from .plots import plot_slices as plot_slices
from .poster import picture as picture
from .text import warnings_of as warnings_of
