from .blood import Blood as Blood
from .fits import Fit as Fit
from .fits import Fits as Fits
from .fits import Maps as Maps
from .options import MODELS as MODELS
from .options import Options as Options
