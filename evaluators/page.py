"""A run's `report.html`."""

from typing import Any

import jinja2

_PAGE = """<!doctype html><meta charset="utf-8"><title>{{ title }}</title><h1>{{ title }}</h1>
{% for split, found in scores.items() %}<h2>{{ split }}: {{ found.n }} rows</h2>
<table><tr><th>metric<th>score<th>95% interval
{% for name, entry in found.metrics.items() %}
<tr><td>{{ name }}<td>{{ "%.2f"|format(entry.value) }}<td>{{ "%.2f to %.2f"|format(entry.low, entry.high) }}
{% endfor %}</table>{% endfor %}"""


def run_page(title: str, scores: dict[str, Any]) -> str:
    return jinja2.Environment(autoescape=True).from_string(_PAGE).render(title=title, scores=scores)
