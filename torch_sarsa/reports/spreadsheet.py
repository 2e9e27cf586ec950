"""Rows for a spreadsheet, in which users' labels stay text."""

import re
import unicodedata

PLAIN_NUMBER = re.compile(r"0|-?(?:[1-9][0-9]{0,14}|0(?=\.))(?:\.[0-9]*[1-9])?")
TUPLE = re.compile(r"\(-?\d+(?:, -?\d+)+\)")
# A formula, an error value, or a quotation mark that the spreadsheet would take for its own.
SYNTAX = re.compile(r"""[=+\-−@'"]|#[A-Z/]{3}""")
# Brackets make a number negative, unless they hold a tuple.
NUMBER_START = re.compile(r"[\d.,%]|\((?!.*, )")
# Spreadsheets read words in their user's language: English, German, French, Spanish, Italian, Portuguese, Dutch.
TRUTH = re.compile(
    "true|false|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|waar|onwaar", re.IGNORECASE
)
BEFORE_NUMBERS = """
    january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday
    januar jänner februar märz mrz mai juni juli oktober dezember
    janvier février mars avril juin juillet août septembre octobre novembre décembre
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre
    janeiro fevereiro março maio junho julho setembro outubro novembro dezembro
    januari februari maart mrt mei augustus
    usd eur gbp chf
"""
ABBREVIATIONS = {word[:length] for word in BEFORE_NUMBERS.split() for length in range(3, len(word) + 1)}


def as_text(label: str, delimiter: str = ",") -> str:
    """Return a label with an apostrophe wherever a spreadsheet would otherwise read something else than text.

    A spreadsheet that splits at another separator than `delimiter` ignores the quotes round a cell too,
    so a new cell may begin after any such separator in the label, or after a line break.
    """
    if PLAIN_NUMBER.fullmatch(label) or TUPLE.fullmatch(label):
        return label
    separators = ";\t\r\n" if delimiter == "," else ",;\t\r\n"
    first, *later = re.split(f"(?<=[{separators}])", label)
    start = "'" * (_is_interpreted(label) or _is_interpreted(first.rstrip(separators)))
    return start + first + "".join("'" * _is_interpreted(part.rstrip(separators)) + part for part in later)


def _is_interpreted(cell: str) -> bool:
    text = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", cell))).strip()
    if SYNTAX.match(text) or TRUTH.fullmatch(text):
        return True
    if not any(map(str.isdigit, text)):
        return False
    first_word = re.split(r"[\W\d]", text.lower())[0]
    is_money = any(unicodedata.category(letter) == "Sc" for letter in text)
    return bool(NUMBER_START.match(text)) or is_money or first_word in ABBREVIATIONS
