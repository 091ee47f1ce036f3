"""The effects. Each is one file, which `base.Effect` describes; importing it here lets saved fits name it."""

from jsdm.model.effects.base import Effect
from jsdm.model.effects.curves import Curves
from jsdm.model.effects.group import Group
from jsdm.model.effects.local import Local
from jsdm.model.effects.own_fields import OwnFields
from jsdm.model.effects.own_levels import OwnLevels
from jsdm.model.effects.patches import Patches
from jsdm.model.effects.spatial import Spatial
from jsdm.model.effects.temporal import Temporal

__all__ = ["Curves", "Effect", "Group", "Local", "OwnFields", "OwnLevels", "Patches", "Spatial", "Temporal"]
