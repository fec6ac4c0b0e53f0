"""Small stand-ins for CNN/DailyMail, bAbI and the arithmetic corpus, in their real layouts."""

import hashlib
import io
import tarfile

PROBLEMS = [
    "algorithmic_math_two_variables",
    "babi_qa_concat_all_tasks_10k",
    "babi_qa_concat_task19_10k",
    "babi_qa_concat_task1_1k",
    "babi_qa_concat_task8_1k",
    "summarize_cnn_dailymail32k",
]
BABI_TITLES = """single-supporting-fact two-supporting-facts three-supporting-facts
    two-arg-relations three-arg-relations yes-no-questions counting lists-sets simple-negation
    indefinite-knowledge basic-coreference conjunction compound-coreference time-reasoning
    basic-deduction basic-induction positional-reasoning size-reasoning path-finding
    agents-motivations""".split()
PLACES = "garden office kitchen hallway bathroom".split()

_STORIES = [
    "(CNN) -- Story {0} begins here\n\nIt has \u201cquotes\u201d\n\n@highlight\n\n"
    "NEW: point {0}\n\n@highlight\n\nIs there more?",
    "By\n\nA Reporter {0}\n\nPUBLISHED:\u00a0\n\n\u00a0\n\nIt cost \u00a3{0} (net)\r\n\r\n"
    "Write to us @highlight desk\n\n@highlight\n\n  Caf\u00e9 {0} closes...  \n",
    "\n\n@highlight\n\nNo article {0}",
    "No highlights {0}.",
]


def write_archives(folder):
    _write_news(folder)
    episodes = {
        f"tasks_1-20_v1-2/{subset}/qa{task}_{title}_{part}.txt": _episodes(task, size, part)
        for task, title in enumerate(BABI_TITLES, 1)
        for subset, size in [("en", 2), ("en-10k", 3)]
        for part in ("train", "test")
    }
    _write_tar(folder / "tasks_1-20_v1-2.tar.gz", episodes)
    sums = "".join(f"y={n},x={7 - 9 * n},x*y:{n * (7 - 9 * n)}\n" for n in range(30))
    archive = folder / "mathematical_language_understanding_train.tar.gz"
    _write_tar(archive, {"symbolic_math_train.txt": sums})


def digest(examples):
    """Takes dicts of lists of numbers, in any order."""
    rows = sorted(repr(sorted(example.items())) for example in examples)
    return [len(rows), hashlib.sha256("\n".join(rows).encode()).hexdigest()[:16]]


def _write_news(folder):
    stories = {"cnn": {}, "dailymail": {}}
    for part, count in [("train", 17), ("val", 6), ("test", 5)]:
        addresses = [f"http://web.archive.org/web/2015id_/{part}/{n}" for n in range(count)]
        (folder / f"all_{part}.txt").write_text("".join(one + "\n" for one in addresses))
        for number, address in enumerate(addresses[:-1]):  # The last one has no story.
            site, name = sorted(stories)[number % 2], hashlib.sha1(address.encode()).hexdigest()
            story = _STORIES[number % len(_STORIES)].format(f"{part}{number}")
            stories[site][f"./{site}/stories/{name}.story"] = story
    for site, members in stories.items():
        _write_tar(folder / f"{site}_stories.tgz", members)


def _episodes(task, count, part):
    lines = []
    for number in range(count):
        first, second = (PLACES[(task + number + len(part) + n) % len(PLACES)] for n in (0, 2))
        answer = {8: "milk,apple", 19: "n,w"}.get(task, second)
        lines += [
            f"1 Mary moved to the {first}.",
            "2 John went back.",
            f"3 Where is Mary? \t{first}\t1",
            f"4 After that, she went to the {second}.",
            f"5 What is {part} case {task}?\t{answer}\t4 1",
        ]
    return "".join(line + "\n" for line in lines)


def _write_tar(path, members):
    with tarfile.open(str(path), "w:gz") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
