"""Scores with their intervals, as a table or as JSON."""

import json
from dataclasses import asdict

from ..metrics.bootstrap import Estimate
from ..metrics.scoring import Result


def as_json(results: dict[str, Result], clip_count: int) -> str:
    figures = {
        name: {column: asdict(estimate) for column, estimate in _columns(result).items()}
        for name, result in results.items()
    }
    return json.dumps({"clips": clip_count, "metrics": figures}, indent=2)


def as_table(results: dict[str, Result], clip_count: int, decimals: int) -> str:
    rows = [["metric", *_columns(next(iter(results.values())))]]
    for name, result in results.items():
        rows.append([name, *(_cell(estimate, column, decimals) for column, estimate in _columns(result).items())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, f"Clips: {clip_count}. Brackets hold 95% bootstrap intervals."])


def _columns(result: Result) -> dict[str, Estimate]:
    return {column: estimate for column, estimate in vars(result).items() if estimate is not None}


def _cell(estimate: Estimate, column: str, decimals: int) -> str:
    style = f"{'+' if column == 'difference' else ''}.{decimals}f"
    return format(estimate, style)
