import matplotlib as mpl
from threadpoolctl import threadpool_limits

mpl.use("Agg")
# The workers of a parallel run already fill the cores.
threadpool_limits(1)
