"""The errors that users can put right. The command line shows them with no traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""


class SubjectError(InputError):
    """A fault in one subject's data, which need not stop the other subjects."""

    def __init__(self, subject: str, cause: str) -> None:
        super().__init__(subject, cause)
        self.subject = subject
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}"


def causes(errors: Iterable[SubjectError]) -> dict[str, str]:
    return {error.subject: error.cause for error in errors}
