"""The one helper that Optimum needs for inference. The rest is ONNX Runtime's own, where that is installed."""

import sys

from ortolan._install import stock_folders

__path__ += stock_folders("transformers")
# Those modules import each other by bare names.
sys.path += stock_folders("transformers")
