"""The archives of the WMT shared tasks that hold English with several other languages."""

from t2t.data_generators.corpora import Corpus, aligned

WMT13 = "http://www.statmt.org/wmt13/"
WMT18 = "http://data.statmt.org/wmt18/translation-task/"
PARACRAWL = "https://s3.amazonaws.com/web-language-models/paracrawl/"


def news_commentary(language: str) -> Corpus:
    stem = f"training-parallel-nc-v13/news-commentary-v13.{language}-en"
    return with_english(WMT18 + "training-parallel-nc-v13.tgz", stem, language)


def common_crawl(language: str) -> Corpus:
    url = WMT13 + "training-parallel-commoncrawl.tgz"
    return with_english(url, f"commoncrawl.{language}-en", language)


def europarl(language: str) -> Corpus:
    url = WMT13 + "training-parallel-europarl-v7.tgz"
    return with_english(url, f"training/europarl-v7.{language}-en", language)


def united_nations(language: str) -> Corpus:
    url = WMT13 + "training-parallel-un.tgz"
    return with_english(url, f"un/undoc.2000.{language}-en", language)


def paracrawl_1(language: str) -> Corpus:
    stem = f"paracrawl-release1.en-{language}.zipporah0-dedup-clean"
    return with_english(f"{PARACRAWL}release1/{stem}.tgz", stem, language)


def rapid(language: str) -> Corpus:
    """Press releases of the European Commission."""
    pair = "-".join(sorted(["en", language]))
    return with_english(WMT18 + "rapid2016.tgz", f"rapid2016.{pair}", language)


def newstest2013(language: str) -> Corpus:
    url = "http://data.statmt.org/wmt17/translation-task/dev.tgz"
    return with_english(url, "dev/newstest2013", language)


def with_english(url: str, stem: str, language: str) -> Corpus:
    """Returns the row of the files `STEM.en` and `STEM.LANGUAGE`."""
    return aligned(url, stem + ".{}", "en", language)
