"""Text bound for a spreadsheet."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def cell(text: str) -> str:
    """`text` as a CSV field that no spreadsheet takes for a formula."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text
