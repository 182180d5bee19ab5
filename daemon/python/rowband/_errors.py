"""The daemon's errors, as the exceptions that NumPy's users expect."""

from typing import Any

import numpy as np

DETAILS = ("inputs", "fields", "member", "row", "column", "minor", "bytes", "limit_bytes")


class Error(RuntimeError):
    """A sound job could not be done. `code` is a word for programs, such as `quota`."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code
        self.details: dict[str, Any] = {}


class Detour(Error):
    """An array cannot stay on its GPU, so the job is to go through the host."""


class IllConditionedWarning(RuntimeWarning):
    """The answer has a small backward error, but may be far from the true one."""


def exception_for(status: str, code: str, message: str, **fields: Any) -> Exception:
    """Whatever its class, it has the `code` and the `details` of docs/protocol.md."""
    kinds = {"singular": np.linalg.LinAlgError, "bad_input": ValueError}
    error = kinds.get(status, Error)(message)
    vars(error).update(code=code, details={it: fields[it] for it in DETAILS if it in fields})
    return error
