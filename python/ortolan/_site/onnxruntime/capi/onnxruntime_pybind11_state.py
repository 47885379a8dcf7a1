from ortolan import *  # noqa: F403
from ortolan.capi.onnxruntime_pybind11_state import *  # noqa: F403
