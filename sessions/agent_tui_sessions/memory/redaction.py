"""Masks passwords written in prose, and personal data with a fixed pattern, such as card numbers."""

import re

_PASSWORD = re.compile(
    r"""(?i)((?:password|passwd|passphrase|secret|token|(?:api|secret)[ _-]?key)"""
    r"""["'`]?(?: is | ?[:=] ?)["'`]?)"""
    r"""([^\s"'`]{5,500}[^\s"'`.,;])"""
)
# Not secrets: a variable, a path, an expression, a placeholder, a size such as 32-byte, or a URL.
_REFERENCE = re.compile(r"[$<{\[(~/.].*|[A-Z][A-Z0-9]*_[A-Z0-9_]+|[\w.]+[(\[].*|\d+-[a-z]+|\w+://.*")
_EMAIL = re.compile(r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b")
_PHONE = re.compile(r"(?<![\w.+-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4})\b")
_SOCIAL_SECURITY = re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])")
_CARD = re.compile(r"(?<![\w-])[2-6]\d{3}(?:[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|[ -]?\d{6}[ -]?\d{4,5})(?![\w-])")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b")


def without_passwords(text: str, mark: str) -> str:
    """Masks text such as "the password is hunter22".

    A value without a digit is taken for a word, and stays.
    """

    def masked(match: re.Match[str]) -> str:
        is_secret = re.search(r"\d", match[2]) and not _REFERENCE.fullmatch(match[2])
        return match[1] + mark if is_secret else match[0]

    return _PASSWORD.sub(masked, text)


def without_personal_data(text: str) -> str:
    text = _EMAIL.sub("[REDACTED:email]", text)
    text = _IBAN.sub(lambda match: "[REDACTED:account]" if _is_iban(match[0]) else match[0], text)
    text = _CARD.sub(lambda match: "[REDACTED:card]" if _is_card(match[0]) else match[0], text)
    text = _SOCIAL_SECURITY.sub("[REDACTED:id]", text)
    return _PHONE.sub("[REDACTED:phone]", text)


def _is_card(text: str) -> bool:
    """Whether the digits pass the Luhn checksum, as a payment card's number does."""
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(digit * 2, 10)) for digit in digits[1::2])) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = text.replace(" ", "")
    return int("".join(str(int(character, 36)) for character in compact[4:] + compact[:4])) % 97 == 1
