"""The root page, on which a person tries the model."""

import base64
import dataclasses
import hashlib
import html
import string
from importlib import resources


@dataclasses.dataclass(frozen=True)
class Page:
    content: str
    headers: dict[str, str]


def render(model_name: str) -> Page:
    """One document, which the browser allows only its own style, its own script and this server."""
    template, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    content = string.Template(template).substitute(
        name=html.escape(model_name), style=style, script=script
    )
    return Page(content, {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"})


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
