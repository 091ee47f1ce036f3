from .curves import gradient as gradient
from .maps import map as map
from .maps import odds_ratio_map as odds_ratio_map
from .matrix import associations as associations
from .null_models import faddy_mean as faddy_mean
from .null_models import null_distribution as null_distribution
from .null_models import null_profile as null_profile
from .traits import trait_effects as trait_effects
