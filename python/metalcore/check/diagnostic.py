"""What the check reports."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Diagnostic:
    """One reason why Apple's compiler would refuse a source. Lines and columns start at 1."""

    file: str
    line: int
    column: int
    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: error: {self.message} [{self.rule}]"
