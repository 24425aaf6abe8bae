"""The units that Cila knows, however they are spelled, and which of them cannot be the same."""

import re
import unicodedata
from functools import lru_cache

COUNTS = "raw counts"
FRACTIONS = "small fractions"  # Of an unknown unit, but clearly not counts.
_SPELLINGS = {
    "g": r"g|g's|gs",
    "mg": r"mg|millig",
    "m/s²": r"m/?s-?2|m/s/s|mps2|m/sec2",
    "deg/s": r"(deg|degrees?|°)(/?s|/sec|/second)|dps",
    "rad/s": r"(rad|radians?)(/?s|/sec|/second)",
    "µT": r"[uμ]t|microtesla",
    "gauss": r"gauss",
    "mG": r"m(illi)?gauss",
    "V": r"v|volts?",
    "mV": r"mv",
    "°C": r"(°|deg)?c",
    "°F": r"(°|deg)?f",
    "Pa": r"pa",
    "hPa": r"hpa|mbar",
    "kPa": r"kpa",
    COUNTS: r"raw|counts?|lsb|adc|rawcounts",
    "": r"n/?a|-|none",
}


@lru_cache
def canonical(unit: str) -> str:
    """
    >>> canonical("m/s^2"), canonical("°/s"), canonical("N/A"), canonical("lux")
    ('m/s²', 'deg/s', '', 'lux')
    """
    if unit.strip() == "mG":  # Only the capital tells milligauss from milli-g.
        return "mG"
    plain = re.sub(r"[\s^*_·]", "", unicodedata.normalize("NFKC", unit).casefold()).replace("−", "-")
    return next((known for known, forms in _SPELLINGS.items() if re.fullmatch(forms, plain)), unit)


def is_unit(text: str) -> bool:
    return canonical(text) in _SPELLINGS


def differ(one: str, other: str) -> bool:
    """Whether two canonical units are certainly not the same. An empty or unknown unit may be any."""
    pair = {one, other}
    if pair == {"mg", "mG"}:  # Accelerometers' headings have both.
        return False
    if COUNTS in pair:  # Whole numbers of mg, deg/s or Pa are common, and look the same as counts.
        return bool(pair & {"g", "m/s²", "rad/s", "V", FRACTIONS})
    return len(pair) == 2 and "" not in pair and pair <= _SPELLINGS.keys()
