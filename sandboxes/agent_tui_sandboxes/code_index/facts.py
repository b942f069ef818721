"""What parsing finds in a file. All of it depends on the content alone, so it can be cached by hash."""

from typing import NamedTuple

# Turns every byte that cannot be part of a name into a space.
_SEPARATE = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)


class Symbol(NamedTuple):
    name: str
    kind: str
    owner: str  # what it is defined in, outermost first, joined by dots
    depth: int  # how many definitions enclose it
    line: int  # of its name, counted from 1
    first: int
    last: int

    @property
    def full_name(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Facts(NamedTuple):
    symbols: list[Symbol]  # in the order of the file
    words: str  # each word that occurs outside comments and strings, once
    prose: bytes  # where comments and strings start and end, as an array of unsigned ints


class SyntaxIssue(NamedTuple):
    """A syntax error."""

    line: int
    last: int
    message: str


NO_FACTS = Facts([], "", b"")


def words_in(code: bytes) -> list[bytes]:
    return code.translate(_SEPARATE).split()
