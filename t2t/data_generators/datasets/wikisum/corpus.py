"""Joins a dump's articles with their references, in stages that hold one shard at a time.

An article belongs to a shard by its title. A page goes to every shard that cites it.
"""

import array
import collections
import dataclasses
import itertools
import os
import string
import urllib.parse
import uuid
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from t2t.data_generators import vocabularies
from t2t.data_generators.datasets.wikisum import examples
from t2t.data_generators.datasets.wikisum.citations import cited_urls, stable_hash, url_key
from t2t.data_generators.datasets.wikisum.clones import without_clones
from t2t.data_generators.engine import session, shard_writing
from t2t.data_generators.engine.stages import Stage
from t2t.data_generators.own_files import own_vocabularies
from t2t.errors import UserError
from t2t.io import buckets, example, fetching, files, mediawiki, warc
from t2t.io.pages import Page
from t2t.text import hub_tokenizers

Items = Iterator[tuple[Hashable, Any]]
Joined = tuple[str, list[examples.WikipediaSection], list[str]]

# Limited, since the job of each shard opens the output of every crawl job.
_MAX_CRAWL_JOBS = 1000
_VOCABULARY_CHARACTERS = 10**7
_ARTICLES_FOR_COVERAGE = 1000
_URLS_PER_FILE = 200  # An interruption loses at most this many fetched pages.


@dataclasses.dataclass(frozen=True)
class Corpus:
    dumps: Sequence[str]
    crawls: Sequence[str]
    fetch_limits: fetching.Limits | None  # None fetches nothing.
    fetch_dir: str
    work: str
    shards: Sequence[str]  # 80% for training, then 10% dev and 10% test.
    vocab_path: str
    vocab_size: int
    pretrained: str | None = None  # The model whose vocabulary is taken, instead of learning one.

    def stages(self) -> list[Stage]:
        every = [
            Stage("Reading the dump", self._read_dump, self._article_files),
            Stage("Listing citations", self._index_citations, [self._index_file]),
            Stage("Reading the crawl", self._read_crawl, self._crawl_files),
            Stage("Fetching references", self._fetch, self._fetch_files),
            Stage("Building the vocabulary", self._build_vocabulary, [self.vocab_path]),
            Stage("Writing shards", self._write_shard, self.shards),
        ]
        return [stage for stage in every if stage.outputs]

    @property
    def _article_files(self) -> list[str]:
        return self._files("articles", len(self.dumps))

    @property
    def _index_file(self) -> str:
        return os.path.join(self.work, "citations.npy")

    @property
    def _crawl_files(self) -> list[str]:
        return self._files("crawled", min(len(self.crawls), _MAX_CRAWL_JOBS))

    @property
    def _fetch_files(self) -> list[str]:
        return self._files("fetched", len(self.shards) if self.fetch_limits else 0)

    def _files(self, name: str, count: int) -> list[str]:
        return [os.path.join(self.work, f"{name}-{index}") for index in range(count)]

    def _shard_of(self, title: str) -> int:
        """A title has the same split for any number of shards."""
        rest, tenth = divmod(stable_hash(title), 10)
        shards_per_tenth = len(self.shards) // 10
        return tenth * shards_per_tenth + rest % shards_per_tenth

    def _read_dump(self, job: int) -> None:
        def items(path: str) -> Items:
            uncited = 0
            for title, wikitext in mediawiki.articles(path):
                shard, urls = self._shard_of(title), cited_urls(wikitext)
                if not urls:
                    uncited += 1
                    continue
                keys = list(map(url_key, urls))
                yield shard, (title, _packed(wikitext), keys)
                yield "citations", (shard, keys)
                for url in urls if self.fetch_limits else ():
                    # One job has all of a host's pages, and so can keep to its rate.
                    host = fetching.host_of(url)
                    yield ("urls", stable_hash(host) % len(self.shards)), url
            session.report_skipped(path, "articles that cite no URL", uncited)

        buckets.write(items(self.dumps[job]), self._article_files[job])

    def _index_citations(self, job: int) -> None:
        """Writes two rows: the sorted keys of all cited URLs, and under each the citing shard."""
        keys, shards = array.array("q"), array.array("q")
        for shard, cited in buckets.read(self._article_files, "citations"):
            keys.extend(cited)
            shards.extend([shard] * len(cited))
        if not keys:
            raise UserError(f"No article in {self.dumps[0]} cites a URL.")
        order = np.argsort(keys)
        with files.atomic_write(self._index_file) as file:
            np.save(file, np.stack([np.take(keys, order), np.take(shards, order)]))

    def _read_crawl(self, job: int) -> None:
        index, count = _Citations(self._index_file), len(self._crawl_files)
        paths = self.crawls[len(self.crawls) * job // count : len(self.crawls) * (job + 1) // count]
        skipped: collections.Counter[str] = collections.Counter()
        pages = (page for path in paths for page in warc.read_pages(path, index.shards, skipped))
        buckets.write(index.routed(pages), self._crawl_files[job])
        for reason, number in skipped.items():
            session.report_skipped(self._crawl_files[job], f"cited pages that {reason}", number)

    def _fetch(self, job: int) -> None:
        """Fetches the job's URLs, other than those that the crawl holds."""
        assert self.fetch_limits
        urls: dict[int, str] = {}
        for url in buckets.read(self._article_files, ("urls", job)):
            urls.setdefault(url_key(url), url)
        for key in buckets.read(self._crawl_files, "found"):
            urls.pop(key, None)
        folder = os.path.join(self.fetch_dir, f"{job:05d}-of-{len(self.shards):05d}")
        pages = _fetched_pages(urls.values(), folder, self.fetch_limits)
        buckets.write(_Citations(self._index_file).routed(pages), self._fetch_files[job])

    def _build_vocabulary(self, job: int) -> None:
        def texts() -> Iterator[str]:
            size = 0
            for article in self._training_articles():
                for text in examples.text_for_vocabulary(*article):
                    size += len(text)
                    yield text
                if size >= _VOCABULARY_CHARACTERS:
                    return

        if self.pretrained:
            encoder = hub_tokenizers.read(self.pretrained).untidied()
            articles = itertools.islice(self._training_articles(), _ARTICLES_FOR_COVERAGE)
            sample = (one.text for _, sections, _ in articles for one in sections)
            own_vocabularies.check_coverage(encoder, sample, "articles")
            encoder.store_to_file(self.vocab_path)
        else:
            folder, name = os.path.split(self.vocab_path)
            vocabularies.get_or_generate_vocab_inner(folder, name, self.vocab_size, texts(), 200)

    def _training_articles(self) -> Iterator[Joined]:
        skipped: collections.Counter[str] = collections.Counter()
        shards = range(len(self.shards) * 8 // 10)
        articles = (one for shard in shards for one in self._joined(shard, skipped))
        if not (first := next(articles, None)):
            raise UserError(self._why_no_examples(skipped))
        yield first
        yield from articles

    def _why_no_examples(self, skipped: collections.Counter[str]) -> str:
        cited = len(np.unique(np.load(files.local_copy(self._index_file))[0]))
        found = len(set(buckets.read([*self._crawl_files, *self._fetch_files], "found")))
        failures = [*session.current().skipped.items(), *skipped.items()]
        reasons = "".join(f" Skipped: {count:,} {reason}." for reason, count in failures)
        return (
            f"No training article has both a lead and a reference: {found:,} of the {cited:,} "
            f"cited URLs were found.{reasons}"
        )

    def _write_shard(self, shard: int) -> None:
        vocab, path = examples.load_vocabulary(self.vocab_path), self.shards[shard]
        skipped: collections.Counter[str] = collections.Counter()
        encoded = (examples.encode_example(*one, vocab) for one in self._joined(shard, skipped))
        shard_writing.write_shuffled(map(example.serialize, encoded), path, self.work)
        for reason, count in skipped.items():
            session.report_skipped(path, reason, count)

    def _joined(self, shard: int, skipped: collections.Counter[str]) -> Iterator[Joined]:
        texts: dict[int, bytes] = {}
        for key, text in buckets.read([*self._crawl_files, *self._fetch_files], shard):
            texts.setdefault(key, text)
        for title, wikitext, keys in buckets.read(self._article_files, shard):
            references = [_unpacked(texts[key]) for key in keys if key in texts]
            if not references:
                skipped["articles whose references were not found"] += 1
                continue
            lead, *others = mediawiki.sections(_unpacked(wikitext))
            if not lead.text.strip():
                skipped["articles without a lead"] += 1
                continue
            # A heading with nothing under it, such as "References", is not text to learn.
            kept = [lead, *(section for section in others if section.text.strip())]
            sources = without_clones(references, [section.text for section in kept])
            if clones := len(references) - len(sources):
                skipped["pages that copy their article"] += clones
            if not sources:
                skipped["articles whose references all copy them"] += 1
                continue
            yield title, [examples.WikipediaSection(s.title, s.text) for s in kept], sources


class _Citations:
    """Mapped from the file, so that a machine's jobs share one copy."""

    def __init__(self, path: str) -> None:
        self._keys, self._shards = np.asarray(np.load(files.local_copy(path), mmap_mode="r"))

    def shards(self, url: str) -> list[int]:
        key = url_key(url)
        start, end = self._keys.searchsorted(key), self._keys.searchsorted(key, "right")
        return sorted(set(self._shards[start:end].tolist()))

    def routed(self, pages: Iterable[Page]) -> Items:
        """Yields the text of each page for each shard that cites it."""
        for page in pages:
            if (text := page.text()).strip():
                key, packed = url_key(page.url), _packed(text)
                yield "found", key
                yield from ((shard, (key, packed)) for shard in self.shards(page.url))


def _fetched_pages(urls: Iterable[str], folder: str, limits: fetching.Limits) -> Iterator[Page]:
    """Yields the pages that `folder` holds, then fetches and adds the others, as WARC files."""
    missing = {_stored_form(url): url for url in urls}
    for path in files.list_dir(folder, "*.warc.gz"):
        for page in warc.read_pages(path, missing.__contains__):
            yield page._replace(url=missing.pop(page.url))
    fetcher, ordered = fetching.Fetcher(limits), fetching.in_turns_by_host(missing.values())
    failures: collections.Counter[str] = collections.Counter()
    for start in range(0, len(ordered), _URLS_PER_FILE):
        results = list(fetcher.fetch_all(ordered[start : start + _URLS_PER_FILE]))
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


def _packed(text: str) -> bytes:
    return zlib.compress(text.encode(errors="replace"), 1)


def _unpacked(packed: bytes) -> str:
    return zlib.decompress(packed).decode()
