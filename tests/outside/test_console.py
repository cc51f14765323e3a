"""The console, in Chromium. With SCREENSHOT=FILE, the last test saves the README's picture."""

import os
import re
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

# Only to end a test that hangs.
expect.set_options(timeout=120_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 900})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console",
            lambda line: "Security Policy" in line.text and errors.append(line.text),
        )
        yield page
        browser.close()
        assert errors == []


def receipt_id(daemon, reference):
    home = daemon.call("bank", "GET", "/account?asset=EUR&account=alice")["home"]
    found = daemon.call("bank", "GET", f"/receipts?home={home}&reference={reference}")
    return found["receipt"]["id"]


def follow(page, request, token):
    page.get_by_label("Request id").fill(request)
    page.get_by_label("Application token").fill(token)
    page.get_by_role("button", name="Follow").click()


@pytest.mark.parametrize("protocol", [1, 2])
def test_a_receipt_is_followed_from_executed_to_final(start, page, protocol):
    daemon = start(("bank", "ledger"), ("other", "ledger"), protocol=protocol)
    daemon.call("bank", "PUT", "/proving", {"paused": True})
    payments = [f"transfer,alice,bob,1,p{n}" for n in range(9)]
    daemon.pay("bank", ["issue,,alice,100,start", *payments, f"transfer,alice,{MARKUP},1,odd"])
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))

    page.goto(daemon.url)
    expect(page.locator("#identity")).to_contain_text(f"protocol {protocol}")
    expect(page.locator("#state")).to_have_text("proving paused")
    expect(page.locator("#executed")).to_have_text("15")
    expect(page.locator("#lag")).to_have_text(re.compile(r"[\d.]+ s"))
    expect(page.locator("#workers tbody tr")).to_have_text(re.compile("cpu-0.*idle"))
    line = page.locator("#proof-lag polyline")
    expect(line).to_have_attribute("points", re.compile(r"\S+ \S+"))
    expect(line).not_to_have_attribute("points", line.get_attribute("points"))

    request, token = receipt_id(daemon, "odd"), daemon.token("bank", "app")
    for wrong, words in [
        (("../health", token), "64 hex digits"),
        ((request, "00" * 32), "Missing or wrong token"),
        (("00" * 32, token), "no such request"),
    ]:
        follow(page, *wrong)
        expect(page.locator("#trouble")).to_contain_text(words)
    follow(page, request, token)
    done = page.locator("#journey .done b")
    expect(done).to_have_text(["Executed"])
    expect(page.locator("#contents")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0

    daemon.call("bank", "PUT", "/proving", {"paused": False})
    expect(page.locator("#state")).to_have_text("running")
    # Protocol 2 proves nothing before a seal.
    expect(done).to_have_text(["Executed", "Proven"] if protocol == 1 else ["Executed"])
    daemon.call("bank", "POST", "/seal")
    expect(done).to_have_text(["Executed", "Proven", "Closed"])
    expect(page.locator("#final")).to_have_text("15")
    expect(page.locator("#lag")).to_have_text("none")

    expect(page.locator("#epochs .badge")).to_have_text(["open", "final"])
    page.get_by_role("button", name="Epoch 1").click()
    badges, spans = page.locator("#batches .badge"), page.locator("#batches td:first-child")
    if protocol == 1:
        expect(badges).to_have_text(["proven on cpu"] * 6)
        page.get_by_role("button", name="Later").click()
        expect(spans).to_have_text(["13 – 14", "15 – 15"])
    else:
        expect(badges).to_have_text(["proven on cpu"] * 4)
        expect(spans).to_have_text(["1 – 4", "5 – 8", "9 – 12", "13 – 15"])

    page.get_by_label("Service").select_option("other")
    expect(page.locator("#executed")).to_have_text("0")
    expect(page.locator("#journey")).to_be_hidden()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    daemon.stop()
    expect(page.locator("#alarm")).to_contain_text("does not answer")
    assert all(url.startswith(daemon.url + "/") and token not in url for url in addresses)
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_the_alarm_of_a_wrong_commitment_ends_when_its_epoch_closes(start, page):
    daemon = start(("bank", "ledger"))
    members = {"wrong_commitments": 1, "proving_again": 7}

    def with_members(route):
        status = route.fetch().json()
        status["services"][0].update(members)
        route.fulfill(json=status)

    page.route(re.compile(r"/status\?"), with_members)
    page.goto(daemon.url)
    expect(page.locator("#alarm")).to_contain_text("Epoch 7 had a wrong commitment")
    del members["proving_again"]
    expect(page.locator("#alarm")).to_be_empty()
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.skipif("SCREENSHOT" not in os.environ, reason="it only takes a picture")
def test_screenshot(start, page):
    daemon = start(("bank", "ledger"))
    daemon.pay("bank", ["issue,,alice,10000,start"])
    page.goto(daemon.url)
    for second, count in enumerate([2, 3, 4, 6, 30, 3, 2, 2, 4, 5] * 5):
        daemon.pay(
            "bank",
            [f"transfer,alice,bob,12.50,rent-{second}-{n}" for n in range(count)],
        )
        if second % 12 == 11:
            daemon.call("bank", "POST", "/seal")
        time.sleep(0.9)
    follow(page, receipt_id(daemon, "rent-48-0"), daemon.token("bank", "app"))
    expect(page.locator("#journey .done")).to_have_count(2)
    page.screenshot(path=os.environ["SCREENSHOT"], full_page=True)
