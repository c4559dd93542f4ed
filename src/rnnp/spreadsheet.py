"""Keeping text as text in a CSV file that a spreadsheet may open."""

import re

MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
# R, pandas and databases write these for a missing value, and spreadsheets for a failed formula.
MISSING = (
    *("NA", "<NA>", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "Null", "null", r"\N"),
    *("#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"),
)
# This table for `str.translate` turns full-width digits and signs, and every dash, into ASCII.
# NFKC would leave the minus sign alone, and turn 10 squared into 102.
ASCII_DIGITS = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)}
ASCII_DIGITS |= dict.fromkeys([*range(0x2010, 0x2016), 0x2212, 0xFE63], ord("-"))
# A spreadsheet would take these for values, and save them in another spelling:
# 007, 1e5, 1-2, 50%, May 4, true, NA.
VALUE = re.compile(
    rf"(?=.*\d)(?:[\d\s.,:/%$€£¥()+-]|(?<=[\d.])[et](?=[\d+-])|[ap]m|{MONTH})+|\s*(?:true|false)\s*"
    rf"|{'|'.join(map(re.escape, MISSING))}",
    re.IGNORECASE,
)
KEPT_AS_TYPED = re.compile(r"0|[1-9][0-9]{0,10}")  # A longer number comes back as 1.2E+11.


def as_text(cell: str) -> str:
    """Guard a cell that a spreadsheet would run as a formula or respell. `from_text` undoes it."""
    return f"'{cell}" if _at_risk(cell) else cell


def from_text(cell: str) -> str:
    """Take off the apostrophe that `as_text` put before a cell."""
    return cell.removeprefix("'") if _at_risk(cell) else cell


def _at_risk(cell: str) -> bool:
    bare = cell.lstrip("'")
    is_value = VALUE.fullmatch(bare.translate(ASCII_DIGITS))
    return bool(FORMULA.match(bare) or is_value) and not KEPT_AS_TYPED.fullmatch(bare)
