"""Building HTML in which all text is escaped unless it was built here."""

from collections.abc import Iterable
from html import escape

from graphhalf.support.text import printable


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: str | Iterable[str], **attributes: object) -> Markup:
    """Returns an HTML element. `class_` stands for `class`, and `text_anchor` for `text-anchor`."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_as_text(value))}"'
        for key, value in attributes.items()
    )
    parts = (p for child in children for p in ([child] if isinstance(child, str) else child))
    content = "".join(p if isinstance(p, Markup) else escape(printable(p)) for p in parts)
    end = "" if name == "img" else f"</{name}>"
    return Markup(f"<{name}{settings}>{content}{end}")


def _as_text(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
