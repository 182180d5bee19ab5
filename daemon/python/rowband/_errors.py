"""The daemon's errors, as the exceptions that NumPy's users expect."""

import numpy as np


class Error(RuntimeError):
    """A sound job could not be done. `code` is a word for programs, such as `quota`."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class IllConditionedWarning(RuntimeWarning):
    """The answer has a small backward error, but may be far from the true one."""


def exception_for(status: str, code: str, message: str) -> Exception:
    if status == "singular":
        return np.linalg.LinAlgError(message)
    return ValueError(message) if status == "bad_input" else Error(message, code)
