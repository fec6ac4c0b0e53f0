"""Keeps fetched references as WARC files, so that no page is fetched twice."""

import collections
import os
import string
import urllib.parse
import uuid
from collections.abc import Iterable, Iterator

from t2t.data_generators.engine import session
from t2t.io import fetching, files, warc
from t2t.io.pages import Page

# An interruption loses at most this many pages.
URLS_PER_FILE = 200


def fetched_pages(urls: Iterable[str], folder: str, limits: fetching.Limits) -> Iterator[Page]:
    """Yields the pages that `folder` holds, then fetches the others and adds them to it."""
    missing = {_stored_form(url): url for url in urls}
    for path in files.list_dir(folder, "*.warc.gz"):
        for page in warc.read_pages(path, missing.__contains__):
            yield page._replace(url=missing.pop(page.url))
    fetcher, ordered = fetching.Fetcher(limits), fetching.in_turns_by_host(missing.values())
    failures: collections.Counter[str] = collections.Counter()
    for start in range(0, len(ordered), URLS_PER_FILE):
        results = list(fetcher.fetch_all(ordered[start : start + URLS_PER_FILE]))
        failures.update(str(one) for one in results if not isinstance(one, Page))
        if pages := [one for one in results if isinstance(one, Page)]:
            stored = (page._replace(url=_stored_form(page.url)) for page in pages)
            warc.write_pages(stored, os.path.join(folder, f"{uuid.uuid4().hex}.warc.gz"))
            yield from pages
    for reason, count in failures.items():
        session.report_skipped(folder, f"pages that {reason}", count)


def _stored_form(url: str) -> str:
    """A WARC header holds printable ASCII."""
    return urllib.parse.quote(url, string.punctuation)
