"""Errors whose message is meant for the user, with no traceback."""

ERROR_PREFIX = "t2rd: "  # begins the line on which a command prints its error


class T2rdError(Exception):
    """Base class. `exit_status` is what a command ends with."""

    exit_status = 1


class InputError(T2rdError, ValueError):
    """An argument, a file or the set-up is wrong. The message names the cause and the remedy."""

    exit_status = 2


class CheckFailed(T2rdError):
    """The input was fine, but the work did not pass its own check."""


class Interrupted(T2rdError):
    """The user stopped the work, and what was done so far is kept."""

    exit_status = 130


class Problem(InputError):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause, self.remedy = cause, remedy
