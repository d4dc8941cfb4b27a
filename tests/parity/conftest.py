import sys
from unittest import mock

# DGL's GraphBolt loads only beside PyTorch 2.2 or earlier. It samples, and no layer uses it.
sys.modules["dgl.graphbolt"] = mock.MagicMock()
