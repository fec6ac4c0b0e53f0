"""The page in a real browser."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from t2t.visualization import AttentionPage

pytestmark = pytest.mark.slow

INPUTS, OUTPUTS = ["a", "b", "c"], ["x", "y"]


def page_with(inputs=INPUTS, outputs=OUTPUTS, text="", kinds=("encoder", "cross", "decoder")):
    """Of two layers with two heads, head h of layer n puts query q on key q + h + n."""

    def layers(queries, keys):
        rows = np.eye(len(queries), len(keys))
        return [np.stack([np.roll(rows, h + n, axis=1) for h in (0, 1)]) for n in (0, 1)]

    sides = {"encoder": (inputs, inputs), "cross": (outputs, inputs), "decoder": (outputs, outputs)}
    return AttentionPage.build(inputs, outputs, {k: layers(*sides[k]) for k in kinds}, text, text)


@pytest.fixture
def tab(browser, tmp_path):
    class Tab:
        def open(self, html):
            (tmp_path / "page.html").write_text(html, encoding="utf-8")
            browser.get((tmp_path / "page.html").as_uri())

        def all(self, selector):
            return browser.find_elements("css selector", selector)

        def texts(self, selector):
            script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
            return browser.execute_script(script, selector)

        def point(self, selector, index, down=0):
            chain = ActionChains(browser, duration=0)
            chain.move_to_element_with_offset(self.all(selector)[index], 0, down).perform()
            return self.readout()

        def press(self, *keys):
            ActionChains(browser).send_keys(*keys).perform()
            return self.readout()

        def readout(self):
            return " ".join(self.texts("#readout")[0].split())

    browser.get_log("browser")
    yield Tab()
    assert browser.get_log("browser") == []


def test_hover_layers_heads_and_views(tab):
    tab.open(page_with().html)
    assert tab.point("#queries .token", 0) == "x attends to b 50% c 50%"
    tab.all("#layers button")[0].click()
    tab.all("#heads button")[0].click()
    assert tab.point("#queries .token", 0) == "x attends to b 100%"
    assert tab.point("#keys .token", 2) == "c is attended to by y 100%"
    assert tab.point("#cells", 0, down=11) == "y attends to b 0%"
    tab.all("#views button")[0].click()
    assert tab.point("#queries .token", 2) == "c attends to a 100%"
    tab.all("#views button")[2].click()
    assert tab.point("#queries .token", 1) == "y attends to <start> 100%"
    tab.all("#views button")[3].click()
    assert tab.point("#queries .token", 4) == "y attends to c 50% <start> 50%"


def test_lines_are_drawn_for_the_chosen_token_alone(tab, browser):
    ink = """const c = document.getElementById("lines"), rows = [0, 1].map((row) =>
        c.getContext("2d").getImageData(0, c.height * row / 3, 8, c.height / 3).data.some(Boolean));
        return rows"""
    tab.open(page_with().html)
    tab.point("dt", 0)
    assert browser.execute_script(ink) == [True, True]
    tab.point("#queries .token", 1)
    assert browser.execute_script(ink) == [False, True]
    browser.get_log("browser")  # It advises against reading a canvas so often.


def test_the_keyboard_reaches_every_token(tab):
    tab.open(page_with().html)
    tab.point("dt", 0)
    assert tab.press(*[Keys.TAB] * 9).startswith("x attends")
    assert tab.press(Keys.DOWN, Keys.DOWN).startswith("y attends")
    assert tab.press(Keys.RIGHT, Keys.END).startswith("c is attended")
    assert tab.press(Keys.ESCAPE).startswith("Point at")


def test_tokens_stay_text(tab, browser):
    markup = ["</script><script>window.ran=1</script>", "<!--<script>", "<img src=x>", "&lt;$data"]
    markup += ["\\u003c\\", "'\"`${1}", "שלום", "👩\u200d🔬"]
    unseen = {"\u2028": r"\u2028", "\u202eab": r"\u202eab", "\0\n": r"\x00\n", "\ud800": r"\ud800"}
    tab.open(page_with([*markup, *unseen], text=markup[0]).html)
    assert tab.texts("#keys .token") == tab.texts("#columns div") == [*markup, *unseen.values()]
    assert tab.texts("dd") == [markup[0]] * 2
    assert tab.point("#keys .token", 2).startswith("<img src=x> is")
    traces = "return [window.ran, document.images.length, performance.getEntriesByType('resource')]"
    assert browser.execute_script(traces) == [None, 0, []]


def test_several_pages_stand_in_one_notebook(tab, browser):
    pages = page_with(['"></iframe>', "b"]), page_with(kinds=["decoder"])
    tab.open("<!DOCTYPE html>" + "".join(page._repr_html_() for page in pages))
    seen = []
    for frame in tab.all("iframe"):
        browser.switch_to.frame(frame)
        seen.append((len(tab.all("#views button")), tab.texts("#keys .token")))
        browser.switch_to.default_content()
    assert seen == [(4, ['"></iframe>', "b"]), (1, ["<start>", "x"])]


def test_the_longest_texts_are_shown(tab):
    numbers = list(map(str, range(256)))
    tab.open(page_with(numbers, numbers).html)
    tab.all("#views button")[3].click()
    assert tab.point("#queries .token", 5) == "5 attends to 6 50% 7 50%"
