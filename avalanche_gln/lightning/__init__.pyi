from ._checkpoint_io import AtomicCheckpointIO as AtomicCheckpointIO
from ._class_parallel import ClassParallelStrategy as ClassParallelStrategy
from ._data import StreamDataModule as StreamDataModule
from ._fit import fit_stream as fit_stream
from ._isyana import ISYANACallback as ISYANACallback
from ._module import GLNModule as GLNModule
