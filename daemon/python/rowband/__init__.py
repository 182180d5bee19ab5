"""Checked dense solves, and other array work, on all the GPUs of this machine.

Work goes to the machine's Rowband daemon. If none is running, a private one is started, and it
ends with this process.
"""

from ._errors import Error, IllConditionedWarning
from ._linalg import Factors, factor, matmul, solve
from ._memory import empty
from ._session import close, run

__all__ = [
    "Error",
    "Factors",
    "IllConditionedWarning",
    "close",
    "empty",
    "factor",
    "matmul",
    "run",
    "solve",
]
