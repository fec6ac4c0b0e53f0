import pytest
from selenium.webdriver.common.keys import Keys

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document.title='broken'\">'$(a)"


def shown(browser, selector):
    return [one.text for one in browser.find_elements("css selector", selector)]


def test_a_person_unlocks_it_and_tries_text_that_stays_text(browser, serve, export, until):
    name = "<i>\"m' $x"
    server = serve(export, token="sesame", model_name=name, limits={"max_input_length": 9})
    browser.get(f"http://127.0.0.1:{server.port}/")
    until(lambda: shown(browser, "#state") == ["Locked"])
    token, box = (browser.find_element("id", one) for one in ("token", "input"))
    token.send_keys("sesam", Keys.ENTER)
    until(lambda: shown(browser, "#error") == ["That token is wrong."])
    token.send_keys("e", Keys.ENTER)
    until(lambda: shown(browser, "#state") == ["Version 1"])
    assert shown(browser, "h1") == [name] and not token.is_displayed()

    lines = [MARKUP, "a b c", "b b", "c a f", "g"]
    box.send_keys("\n\n".join(lines), Keys.CONTROL, Keys.ENTER)
    until(lambda: shown(browser, ".source") == lines)
    _, answer = server.ask(
        "/v1/endpoints/1/deployedModels/1:predict",
        {"signature_name": "text", "instances": lines},
        Authorization="Bearer sesame",
    )
    assert shown(browser, ".output") == [one["outputs"].strip() for one in answer["predictions"]]
    assert not shown(browser, "img, b, i") and "sesame" not in browser.page_source

    browser.find_element("css selector", "#settings summary").click()
    browser.find_element("id", "n_best").send_keys("2")
    browser.find_element("id", "prefix").send_keys("g f ", Keys.ENTER)
    until(lambda: len(shown(browser, ".output")) == 2 * len(lines))
    assert all(one.startswith("g f") for one in shown(browser, ".output")[2:])
    glossary = browser.find_element("id", "glossary")
    for typed, error in [("a", "needs one tab"), (" = b", "cannot enforce a glossary")]:
        glossary.send_keys(typed)
        until(browser.find_element("id", "run").is_enabled)
        browser.find_element("id", "run").click()
        until(lambda error=error: error in shown(browser, "#error")[0])

    box.send_keys(" a" * 9)
    until(browser.find_element("id", "run").is_enabled)
    browser.find_element("id", "run").click()
    until(lambda: "--max_input_length=9" in shown(browser, "#error")[0])
    assert {entry["source"] for entry in browser.get_log("browser")} == {"network"}
    asked = browser.execute_script("return performance.getEntriesByType('resource')")
    assert all(one["name"].startswith(f"http://127.0.0.1:{server.port}/v1/") for one in asked)
