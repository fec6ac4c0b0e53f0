"""Which pages an article cites, and under which name a crawl's page is matched with them."""

import hashlib
import html
import re
import urllib.parse

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_MARKUP = re.compile(
    r"(?P<opening><ref\b[^<>]*>)|(?P<closing></ref\s*>)"
    r"|(?:\|\s*(?P<parameter>[\w-]{1,40})\s*=\s*)?(?P<url>https?://(?:(?!'')[^\s<>\[\]{}|\"])+)",
    re.IGNORECASE,
)
# Only with its semicolon, or "&copy=1" in a query would become a sign.
_ENTITY = re.compile(r"&#?\w{1,10};")
_URL = re.compile(r"(?:\w+://)?(?P<host>[^/?#]*)(?P<rest>[^#]*)")


def cited_urls(wikitext: str) -> list[str]:
    """Returns the URLs within <ref> and in templates' `url=`, once each, in order.

    Archived copies are left out, since they would repeat a page.
    """
    urls: dict[int, str] = {}
    is_in_ref = False
    for match in _MARKUP.finditer(_COMMENT.sub("", wikitext)):
        if not match["url"]:
            is_in_ref = bool(match["opening"]) and not match["opening"].endswith("/>")
            continue
        parameter = (match["parameter"] or "").lower()
        if parameter == "url" or (is_in_ref and not parameter.startswith("archive")):
            url = _ENTITY.sub(lambda entity: html.unescape(entity[0]), match["url"])
            if not parameter and match.string[match.start() - 1] != "[":
                url = url.rstrip(".,;:!?" if "(" in url else ".,;:!?)")  # As MediaWiki ends it.
            urls.setdefault(url_key(url), url)
    return list(urls.values())


def url_key(url: str) -> int:
    """The same for URLs that differ in scheme, "www.", escapes, a last slash or the fragment."""
    match = _URL.match(url.strip())
    assert match  # Every part is optional.
    host = match["host"].lower().removeprefix("www.").removesuffix(":80").removesuffix(":443")
    return stable_hash(
        host + urllib.parse.unquote(match["rest"], errors="surrogateescape").rstrip("/")
    )


def stable_hash(text: str) -> int:
    """Returns 63 bits that are the same on every machine."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
