"""An input error whose cause and remedy can be told apart, as `t2rd doctor` needs them."""

from __future__ import annotations

from t2rd_core.errors import InputError


class Problem(InputError):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause, self.remedy = cause, remedy
