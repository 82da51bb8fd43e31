# SPDX-License-Identifier: BSD-3-Clause
"""Chromium, for tests of the web page. It is slow to start, so the tests of a file share one."""

import contextlib
import os
import shlex
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from support import wait_until


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.script = driver.execute_script

    def open(self, url, state="active", width=1440, scheme="dark"):
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.look(width, scheme)
        self.driver.get(url)
        self.await_text("#state", state)

    def look(self, width, scheme="dark"):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.script("dispatchEvent(new Event('resize'))")

    def each(self, selector, expression):
        """The value of a JavaScript expression for each element `e` that is shown."""
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           f".filter((e) => e.checkVisibility()).map((e) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector):
        return "".join(self.texts(selector))

    def rows(self, selector):
        return self.each(f"{selector} tbody tr", "[...e.cells].map((cell) => cell.textContent)")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def await_equal(self, read, expected):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: read() == expected)
        assert read() == expected

    def await_text(self, selector, expected):
        self.await_equal(lambda: self.text(selector), expected)

    def await_refresh(self):
        before = self.text("#where")
        wait_until(lambda: self.text("#where") != before, "a refresh")

    def script_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]


@contextlib.contextmanager
def chromium(folder, inside=None):
    """Yields a Page. `inside` is the support.Namespace in which the browser is to run."""
    program = folder / "chromium"
    command = shlex.join([*(inside.enter if inside else []), shutil.which("chromium")])
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    options = webdriver.ChromeOptions()
    options.binary_location = str(program)
    # The driver reaches the browser through a pipe, which works across namespaces.
    for flag in ("headless", "disable-gpu", "disable-background-networking",
                 "disable-component-update", "remote-debugging-pipe"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0 or inside:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield Page(driver)
