"""Values as people type them. Each parser raises InputError rather than guess."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from ..errors import InputError

_MISSING = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "unknown",
    "-",
    "--",
    "–",
    "—",
    "?",
    ".",
}
_QUANTITY = re.compile(r"\+?(\d{1,9}(?:[.,]\d*)?(?:e[+-]?\d{1,2})?) ?([a-z]*)\.?")
_CENTIMETRES = {"cm": 1, "m": 100, "mm": 0.1, "in": 2.54, "inches": 2.54}
_KILOGRAMS = {"kg": 1, "kgs": 1, "g": 0.001, "lb": 0.45359237, "lbs": 0.45359237}


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def spellings(values: Iterable[str]) -> dict[str, str]:
    """Map each rarer way to type a value ('dcm', 'DCM.', '1.0') to its commonest."""
    counts = Counter(values)
    keys = {
        value: re.sub(r"(?<=\d)\.0$|(?<=.)\.$", "", unicodedata.normalize("NFKC", value).casefold())
        for value in counts
    }
    if len(set(keys.values())) == len(keys):
        return {}
    ranked = sorted(
        counts, key=lambda each: (counts[each], -len(each), each.isascii(), each.swapcase())
    )
    best = {keys[value]: value for value in ranked}
    return {value: best[key] for value, key in keys.items() if best[key] != value}


def as_unit(text: str) -> str:
    """'(kg)' gives kg, and anything but a unit of height or weight gives nothing."""
    unit = text.strip("()[]").lower()
    return unit if unit in _CENTIMETRES or unit in _KILOGRAMS else ""


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def parse_height(text: str, unit: str = "") -> float | None:
    """Centimetres. With no unit, a number below 3 is in metres."""
    value, unit = _quantity(text, unit, "height")
    if not value:
        return None
    # 70 could be an infant's centimetres or an adult's inches.
    least = 30 if unit or value < 3 else 90
    factor = 100 if value < 3 and unit in ("", "cm", "m") else _CENTIMETRES.get(unit or "cm", 0)
    if not least <= value * factor <= 260:
        raise InputError(
            f"The height {text!r} is not clearly a person's. Give it in centimetres, such as 175, "
            "or with its unit, such as '75 cm'."
        )
    return round(value * factor, 6)


def parse_weight(text: str, unit: str = "") -> float | None:
    """Kilograms."""
    value, unit = _quantity(text, unit, "weight")
    if not value:
        return None
    weight = value * _KILOGRAMS.get(unit or "kg", 0)
    if not 1 <= weight <= 400:
        raise InputError(f"The weight {text!r} is not a person's. Give it in kilograms.")
    return round(weight, 6)


def parse_frame(text: str, name: str, first: int = 1) -> int | None:
    """A frame counted from 1, out of one counted from `first`."""
    value, unit = _quantity(text, "", name)
    if value is None:
        return None
    if unit or not value.is_integer() or not first <= value < 10_000:
        raise InputError(f"{name} is {text!r}. Give a whole frame number, counted from {first}.")
    return int(value) + 1 - first


def _quantity(text: str, unit: str, name: str) -> tuple[float | None, str]:
    if is_missing(text):
        return None, unit
    found = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text).lower())
    if not found:
        raise InputError(f"The {name} {text!r} is not a positive number. Correct it or clear it.")
    return float(found[1].replace(",", ".")), found[2] or unit
