"""Tables that are never cut to the terminal's width, so that they survive a pipe."""

from collections.abc import Sequence


def _padded(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return [[str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]


def plain(*rows: Sequence[object]) -> str:
    return "\n".join("  ".join(row).rstrip() for row in _padded(rows))


def markdown(*rows: Sequence[object]) -> str:
    head, *body = _padded(rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["-" * len(cell) for cell in head], *body))
