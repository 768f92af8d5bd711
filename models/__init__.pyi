from ._catalog import NETWORKS as NETWORKS
from ._catalog import Model as Model
from ._catalog import resolve as resolve
from ._extraction import Extractor as Extractor
from ._extraction import extract as extract
from ._loading import check as check
from ._loading import load as load
from ._network import Network as Network
