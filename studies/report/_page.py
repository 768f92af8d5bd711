"""Fills a template. Everything is escaped."""

import math
from pathlib import Path
from typing import Any

import jinja2


def page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    environment.filters["counted"] = lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}"
    environment.tests["known"] = lambda value: not math.isnan(value)
    return environment.get_template(template).render(values)


def records(frame: Any) -> list[dict[str, Any]]:
    return frame.to_dict("records")


def _number(value: float, form: str = ".3f") -> str:
    return "\N{EN DASH}" if math.isnan(value) else format(value, form).replace("-", "\N{MINUS SIGN}")
