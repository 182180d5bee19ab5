"""Checked dense linear algebra, and other array work, on all the GPUs of this machine.

Work goes to the machine's Rowband daemon. If none is running, a private one is started, and it
ends with this process.
"""

from ._errors import Error, IllConditionedWarning
from ._factors import Factors, factor
from ._memory import empty
from ._operations import Job, matmul, run, submit
from ._options import Options, StackOptions
from ._routines import LstsqResult, SlogdetResult, cholesky, det, inv, lstsq, slogdet
from ._session import close
from ._solve import solve, solve_triangular

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Factors",
    "IllConditionedWarning",
    "Job",
    "LstsqResult",
    "Options",
    "SlogdetResult",
    "StackOptions",
    "cholesky",
    "close",
    "det",
    "empty",
    "factor",
    "inv",
    "lstsq",
    "matmul",
    "run",
    "slogdet",
    "solve",
    "solve_triangular",
    "submit",
]
