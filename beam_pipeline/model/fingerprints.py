"""Short hashes by which a rebuild sees that nothing changed. Datasets store them, so the formulas never change."""

import hashlib
from collections.abc import Iterable


class Spelled:
    """A value with named parts, as a fingerprint takes it."""

    def __init__(self, word: str, /, **parts: object) -> None:
        self._text = f"{word}({', '.join([f'{name}={part!r}' for name, part in parts.items()])})"

    def __repr__(self) -> str:
        return self._text


def fingerprint(*values: object) -> str:
    """Give only built-in types and `Spelled`: the hash is of how Python spells them."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def joined_hash(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()


def content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
