"""How tests evaluate PyTensor graphs."""

import pytensor

AS_WRITTEN = pytensor.Mode("py", None)
"""In Python and with no rewrites, which take far longer than a few evaluations do."""
