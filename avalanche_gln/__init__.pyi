from .strategies import GLN as GLN
from .strategies import ISYANA as ISYANA
from .strategies import AdaptivePGLN as AdaptivePGLN
from .strategies import GrowPGLN as GrowPGLN
from .strategies import ISYANAPlugin as ISYANAPlugin
from .strategies import ProtoGLN as ProtoGLN

__version__: str
