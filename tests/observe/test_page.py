# SPDX-License-Identifier: BSD-3-Clause
"""--http: the metrics, the JSON and the page."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from loads import LAST, chain, stats, trickle
from support import ROOT, free_port, wait_until


def serve(gale, topology):
    port = free_port()
    process = gale.start("run", topology, "--http", port)
    wait_until(lambda: f"serving http://127.0.0.1:{port}/" in process.errors)
    return process, port


def fetch(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-background-networking",
                 "disable-component-update", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def test_metrics_are_valid_documented_and_equal_to_the_statistics(gale):
    _, port = serve(gale, trickle(gale))
    stats(gale, until=lambda found: found["tuples"] > 0)
    gale("deactivate", "test")
    stats(gale, until=lambda found: found["last_second"]["tuples"] == 0)
    text = fetch(port, "/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    executed = json.loads(fetch(port, "/stats.json")[1])["components"]["work"]["executed"]
    assert f'gale_component_executed_total{{topology="test",component="work"}} {executed}\n' in text
    manual = (ROOT / "docs" / "metrics.md").read_text()
    assert [name for name in re.findall(r"# TYPE (\w+)", text) if name not in manual] == []


def test_it_is_read_only_and_checks_the_host(gale):
    _, port = serve(gale, trickle(gale))
    assert fetch(port, "/", Host=f"localhost:{port}")[0] == 200
    assert fetch(port, "/stats.json", Host="rebound.example")[0] == 403
    assert fetch(port, "/stats.json", method="POST")[0] in (405, 501)
    assert fetch(port, "/../meson.build")[0] == 404
    assert fetch(port, "/stats.json?%ff&&=")[0] == 200


def test_a_port_in_use_fails_the_run(gale):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = gale("run", trickle(gale), "--http", taken.getsockname()[1], status=1)
    assert "cannot serve HTTP" in result.stderr and "in use" in result.stderr


def test_top_serves_every_topology(gale):
    for name in ("alpha", "beta"):
        gale.start("run", trickle(gale, name))
        stats(gale, name)
    process = gale.start("top", "--http", port := free_port())
    text = wait_until(lambda: fetch(port, "/metrics")[1])
    assert re.findall(r'gale_uptime_seconds\{topology="(\w+)"', text) == ["alpha", "beta"]
    assert json.loads(fetch(port, "/stats.json?name=beta")[1])["name"] == "beta"
    assert fetch(port, "/stats.json?name=gamma")[0] == 404
    process.stop()


def test_the_page_shows_a_live_run_and_text_as_text(gale, browser):
    def text(selector):
        return browser.execute_script("return document.querySelector(arguments[0]).textContent", selector)

    markup = "<img src=x onerror=alert(1)>"
    slow = {"delay": "2ms", "every": 50, "pin": LAST, "note": markup}
    process, port = serve(gale, chain(gale, {"rate": 10_000, "batch": 10}, slow=slow, after={}))
    stats(gale, until=lambda found: found["uptime"] > 1.2 and found["stalls"])
    browser.get(f"http://localhost:{port}/")
    wait_until(lambda: text("#state") == "active")

    assert all(name in text("#graph") for name in ("numbers", "slow", "after"))
    assert f"CPU {LAST}" in text("#machines") and "slow:0" in text("#machines")
    assert "slow:0" in text("#tasks") and "ms" in text("#stalls")
    assert markup in text("#details") and not browser.find_elements("css selector", "main img")
    colours = browser.execute_script("""
        return [...document.querySelectorAll("canvas")].map((canvas) => {
          const strip = canvas.getContext("2d").getImageData(canvas.width - 4, 0, 1, 200);
          return new Set(new Uint32Array(strip.data.buffer)).size;
        })""")
    assert max(colours) > 3, "the newest second of the heat map is blank"

    before = text("#where")
    wait_until(lambda: text("#where") != before, "a refresh")
    browser.find_element("css selector", "[data-period=run]").click()
    assert text("[aria-pressed=true]") == "Whole run"
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(r => r.name)")
    assert all(url.startswith(f"http://localhost:{port}/") for url in loaded)
    assert browser.get_log("browser") == []

    process.stop()
    wait_until(lambda: text("#state") == "disconnected")
