# SPDX-License-Identifier: BSD-3-Clause
"""The web page, in a browser."""

import itertools
import json
import random
import re
import signal
import subprocess
from datetime import datetime, timedelta, timezone

import pytest

from browser import chromium
from loads import LAST, chain, serve, stats, trickle
from support import ROOT, frame, free_port, pcap_header, pcap_record, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
SECOND, START = 10**9, 1_700_000_000  # 2023-11-14 22:13:20
LOST = "#tiles .tile:last-child b"


@pytest.fixture(scope="module")
def shared_page(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    errors = shared_page.script_errors()
    shared_page.driver.get("about:blank")
    assert errors == []


def show(gale, page, topology, *arguments, **options):
    process, port = serve(gale, topology, *arguments, **options)
    page.open(f"http://localhost:{port}/")
    return process, port


def show_packets(gale, page, topology, counts, *arguments):
    """Shows a run that has read counts[second][source] packets of 100 bytes, and waits for more."""
    process, port = serve(gale, topology, "--set", "input=-", *arguments, stdin=subprocess.PIPE)
    records = [pcap_record((START + second) * SECOND, frame(source, "192.0.2.1", payload=bytes(72)))
               for second, sources in enumerate(counts) for source, count in sources.items() for _ in range(count)]
    process.feed(pcap_header() + b"".join(records))
    page.open(f"http://localhost:{port}/")
    return process


def from_lines(gale, **bolts):
    """A topology whose spout `lines` reads standard input."""
    return gale.topology({"spouts": {"lines": {"type": "lines", "input": "-"}}, "bolts": bolts})


def keep_running(gale, path):
    """Adds a spout that waits on standard input, so that the run outlasts its other spouts."""
    topology = json.loads(path.read_text())
    topology["spouts"]["lines"] = {"type": "lines", "input": "-"}
    topology["bolts"]["fields"] = {"type": "parse", "from": "lines", "fields": {"n": "u32"}, "unparsed": "warn"}
    topology["bolts"]["out"] = {"type": "print", "from": "fields"}
    return gale.topology(topology)


def assert_ended(page, state, words):
    """The page gives the state, a time within the last few seconds, and no flow."""
    page.await_text("#state", state)
    notice = page.text("#notices")
    time = datetime.fromisoformat(re.search(r" at (\S+ \S+) UTC", notice)[1]).replace(tzinfo=timezone.utc)
    assert timedelta(0) <= datetime.now(timezone.utc) - time < timedelta(seconds=20)
    assert words in notice and not page.texts(".flow")


def test_it_shows_a_live_run_and_text_as_text(gale, page):
    slow = {"delay": "2ms", "every": 50, "pin": LAST, "note": MARKUP}
    _, port = show(gale, page, chain(gale, {"rate": 10_000, "batch": 10}, slow=slow, after={}))
    wait_until(lambda: "ms" in page.text("#stalls") and page.texts(".tile svg"))

    assert page.texts(".node .title") == ["numbers", "slow", "after"] and page.texts(".flow")
    assert f"CPU {LAST}" in page.text("#machines") and "slow:0" in page.text("#machines")
    assert "slow:0" in page.text("#tasks") and page.text(LOST) == "0"
    assert MARKUP in page.text("#details") and not page.texts("main img")
    colours = page.each("canvas", "new Set(new Uint32Array("
                        "e.getContext('2d').getImageData(e.width - 4, 0, 1, 200).data.buffer)).size")
    assert max(colours) > 3, "the newest second of the heat map is blank"
    page.find("[value=run]").click()
    assert page.text("#periods [aria-pressed=true]") == "Whole run"
    loaded = page.script("return performance.getEntriesByType('resource').map(r => r.name)")
    assert all(url.startswith(f"http://localhost:{port}/") for url in loaded)


def test_a_selection_pauses_only_its_panel_and_never_hides_a_restart(gale, page):
    process, port = show(gale, page, trickle(gale))
    wait_until(lambda: page.rows("#outputs"))
    selected = page.script("getSelection().selectAllChildren(document.querySelector('#outputs td'));"
                           "return getSelection().toString()")
    page.await_text("#paused", "paused where text is selected")
    tiles = page.text("#tiles")
    wait_until(lambda: page.text("#tiles") != tiles, "new figures")
    assert page.script("return getSelection().toString()") == selected == page.rows("#outputs")[0][0]

    page.script("getSelection().selectAllChildren(document.body)")
    process.stop()
    serve(gale, chain(gale, {"rate": 100, "batch": 1}, other={}), port=port)
    page.await_equal(lambda: page.texts(".node .title"), ["numbers", "other"])
    assert page.text("#state") == "active" and "The one before was killed at" in page.text("#notices")


def test_lost_counts_each_row_that_a_webhook_gives_up_once(gale, page):
    """Each row also fails its tree, which is the same loss."""
    post = {"type": "webhook", "url": f"http://127.0.0.1:{free_port()}/", "retries": 0}
    topology = chain(gale, {"tuples": 7, "batch": 1, "reliable": True}, post=post)
    show(gale, page, keep_running(gale, topology), stdin=subprocess.PIPE)
    stats(gale, until=lambda found: found["components"]["numbers"]["failed"] == 7)
    page.await_refresh()
    page.await_equal(lambda: page.rows("#losses"), [["post", "undelivered", "7 rows"]])
    assert page.text(LOST) == "7"


def test_lost_is_the_total_of_the_whole_run_by_cause(gale, page):
    topology = chain(gale, {"tuples": 5, "batch": 1, "reliable": True}, broken={"fail": True})
    process, _ = show(gale, page, keep_running(gale, topology), stdin=subprocess.PIPE)
    process.feed('{"n": 1}\nnot JSON\nnor this\n')
    stats(gale, until=lambda found: found["uptime"] > 2 and found["last_second"]["tuples"] == 0)
    page.await_refresh()
    assert page.text("#periods [aria-pressed=true]") == "Last second" and page.text(LOST) == "7"
    assert page.rows("#losses") == [["numbers", "failed", "5 trees"], ["fields", "could not be parsed", "2 lines"]]


def rectangles(page, selector):
    return page.each(selector, "e.getBoundingClientRect().toJSON()")


def overlap(a, b):
    return min(a["right"], b["right"]) > max(a["left"], b["left"]) and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])


def assert_readable_graph(page, found):
    names, (frame_,) = page.texts(".node .title"), rectangles(page, "#graph")
    boxes, rates = rectangles(page, ".node .box"), rectangles(page, ".edge rect")
    assert names == list(found["components"]) and len(rates) == len(found["edges"])
    assert all(frame_["left"] <= box["left"] and box["right"] <= frame_["right"] and box["bottom"] <= frame_["bottom"]
               for box in boxes + rates), "something is out of sight"
    assert not any(overlap(a, b) for a, b in itertools.combinations(boxes + rates, 2))
    assert all(title["right"] < box["right"] for title, box in zip(rectangles(page, ".node .title"), boxes))
    assert min(page.each("#graph text", "parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a")) > 10.5

    # Each rate lies on its own edge, which runs from its source's box to its target's and through no other.
    traces = page.each(".edge .pipe", """((length) => Array.from({length: 201}, (_, i) =>
        e.getPointAtLength(length * i / 200).matrixTransform(e.getScreenCTM())).map(({x, y}) => [x, y]))(e.getTotalLength())""")
    for edge, rate, points in zip(found["edges"], rates, traces):
        def touches(box, margin, some=points):
            return any(box["left"] - margin < x < box["right"] + margin and box["top"] - margin < y < box["bottom"] + margin
                       for x, y in some)
        assert touches(boxes[names.index(edge["from"])], 1, points[:1]) and touches(boxes[names.index(edge["to"])], 1, points[-1:])
        assert touches(rate, 0) and not any(touches(box, -1) for box in boxes)


@pytest.mark.parametrize("shape", ["fan-out", "chain", "customers"])
def test_a_large_graph_is_readable_and_can_be_fitted_and_zoomed(gale, page, shape):
    if shape == "customers":
        show_packets(gale, page, "customers", [{"192.0.2.9": 1}], "--name", "test",
                     "--set", f"customers={ROOT}/apps/topologies/customers.csv")
    else:
        options = {"from": "numbers"} if shape == "fan-out" else {}
        show(gale, page, chain(gale, {"rate": 100, "batch": 10}, **{f"totals_of_each_customer_{i}": options for i in range(29)}))
    found = stats(gale)
    for width in (390, 1440):
        page.look(width)
        assert_readable_graph(page, found)

    def size():
        return rectangles(page, "#graph svg")[0]

    usual = size()
    page.find("[name=zoom][value=in]").click()
    assert size()["width"] == pytest.approx(1.25 * usual["width"], abs=2)
    page.find("[name=zoom][value=fit]").click()
    assert size()["height"] < 900 and size()["width"] <= rectangles(page, "#graph")[0]["width"]


def test_random_graphs_are_laid_out_without_overlap(gale, page):
    show(gale, page, trickle(gale))
    for seed in range(24):
        draw = random.Random(seed).randrange
        boxes = [{"width": draw(110, 260), "height": draw(59, 94)} for _ in range(draw(1, 16))]
        edges = [{"from": max(0, to - draw(1, 5)), "to": to, "width": draw(56, 120), "height": 20 + 30 * draw(2)}
                 for to in range(1, len(boxes)) for _ in range(draw(4))]
        layout = page.script("return import('./layout.js').then(({layOut}) => layOut(...arguments))",
                             boxes, edges, (390, 800, 1440)[seed % 3])
        centres = layout["boxes"] + [edge["label"] for edge in layout["edges"]]
        placed = [{"left": x - size["width"] / 2, "right": x + size["width"] / 2,
                   "top": y - size["height"] / 2, "bottom": y + size["height"] / 2}
                  for (x, y), size in zip(centres, boxes + edges, strict=True)]
        assert not any(overlap(a, b) for a, b in itertools.combinations(placed, 2)), seed
        assert all(0 <= box["left"] and box["right"] <= layout["width"] and
                   0 <= box["top"] and box["bottom"] <= layout["height"] for box in placed), seed


def test_two_streams_between_two_components_are_two_edges(gale, page):
    inputs = [{"component": "few"}, {"component": "few", "stream": "rejected"}]
    topology = chain(gale, {"tuples": 10}, few={"type": "filter", "where": "value < 3"}, both={"from": inputs})
    show(gale, page, keep_running(gale, topology), stdin=subprocess.PIPE)
    assert_readable_graph(page, stats(gale))
    assert [title for title in page.each(".edge", "e.firstChild.textContent") if title.startswith("few")] == [
        "few → both, stream default, local_or_shuffle", "few → both, stream rejected, local_or_shuffle"]
    assert "rejected" in page.texts(".edge .quiet")


@pytest.mark.parametrize("server", ["run", pytest.param("top", marks=pytest.mark.slow)])
@pytest.mark.parametrize("how, state, words", [
    ("end of input", "finished", "The run finished at"),
    ("bad input", "failed", 'not a JSON object (at byte 1) in "oops"'),
    pytest.param(signal.SIGTERM, "killed", "It was told to stop", marks=pytest.mark.slow),
    (signal.SIGKILL, "killed", "It did not drain"),
])
def test_it_says_how_and_when_a_run_ended(gale, page, server, how, state, words):
    fields = {"type": "parse", "from": "lines", "fields": {"n": "u32"}, "unparsed": "fail"}
    process, port = serve(gale, from_lines(gale, fields=fields, out={"type": "print", "from": "fields"}), stdin=subprocess.PIPE)
    if server == "top":
        top = gale.start("top", "--http", port := free_port())
        wait_until(lambda: "serving" in top.errors)
    page.open(f"http://localhost:{port}/")
    if server == "run" or how == signal.SIGKILL:
        page.await_refresh()  # by now it waits for the end
    if isinstance(how, str):
        process.feed('{"n": 41}\n{"n": 42}\n' + ("oops\n" if how == "bad input" else ""))
        process.finish(1 if how == "bad input" else 0)
    else:
        process.stop(None, how)
    assert_ended(page, state, words)
    if isinstance(how, str):
        assert page.rows("#outputs") == [["42"], ["41"]]


@pytest.mark.slow
def test_more_tabs_than_a_browser_has_connections_all_learn_of_the_end(gale, page):
    process, port = show(gale, page, trickle(gale))
    driver = page.driver
    for _ in range(6):
        driver.switch_to.new_window("tab")
        page.open(f"http://localhost:{port}/")
    page.await_refresh()
    process.stop()
    for tab in reversed(driver.window_handles):
        driver.switch_to.window(tab)
        assert_ended(page, "killed", "It was told to stop")
        if len(driver.window_handles) > 1:
            driver.close()


@pytest.mark.slow
def test_a_suspended_run_is_not_taken_for_live_or_dead(gale, page):
    process, _ = show(gale, page, trickle(gale))
    process.send_signal(signal.SIGSTOP)
    page.await_text("#state", "not answering")
    assert "These figures are from" in page.text("#notices") and not page.texts(".flow")
    process.send_signal(signal.SIGCONT)
    page.await_text("#state", "active")
    assert page.text("#notices") == ""


def test_top_stays_on_one_topology_and_its_links_keep_the_focus(gale, page):
    def start(name):
        process = gale.start("run", trickle(gale, name))
        stats(gale, name)
        return process

    start("middle"), start("zulu")
    top = gale.start("top", "--http", port := free_port())
    wait_until(lambda: "serving" in top.errors)
    page.open(f"http://localhost:{port}/")
    page.script("document.querySelector('#others a').focus()")
    start("alpha")
    page.await_equal(lambda: sorted(page.texts("#others a")), ["alpha", "zulu"])
    assert page.text("#name") == "middle" and page.script("return document.activeElement.textContent") == "zulu"

    gale("kill", "middle")
    assert_ended(page, "killed", "It was told to stop")
    assert page.text("#name") == "middle"
    page.driver.switch_to.active_element.send_keys("\n")
    page.await_text("#name", "zulu")
    top.stop()
    page.await_text("#state", "disconnected")


# The contrast of an element's text with what lies behind it, as WCAG 2 defines it.
CONTRAST = """(() => {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = (...colours) => {
    for (pixel.fillStyle of colours) pixel.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  if (![...e.childNodes].some((node) => node.data?.trim())) return [21, ""];
  const box = e.closest(".node")?.querySelector(".box"), behind = box ? [getComputedStyle(box).fill] : [];
  for (let layer = e; layer; layer = layer.parentElement) behind.unshift(getComputedStyle(layer).backgroundColor);
  const ratio = luminance(...behind) / luminance(getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"]);
  return [Math.max(ratio, 1 / ratio), e.textContent];
})()"""


def test_a_phone_shows_whole_figures_and_all_text_has_contrast(gale, page):
    post = {"type": "webhook", "url": f"http://127.0.0.1:{free_port()}/", "retries": 0,
            "from": {"component": "slow", "overflow": "drop"}}
    show(gale, page, chain(gale, {"rate": 272_000, "batch": 272}, slow={"delay": "1ms", "every": 100}, post=post))
    wait_until(lambda: page.rows("#losses") and page.rows("#stalls"))
    for scheme in ("light", "dark"):
        page.look(390, scheme)
        assert page.script("return document.documentElement.scrollWidth") <= 390
        assert max(page.each(".scroll, .tile, .card", "e.scrollWidth - e.clientWidth")) <= 0
        assert max(cell["right"] for cell in rectangles(page, "td, dd, .tile b")) <= 390
        assert min(page.each("body *", CONTRAST))[0] >= 4.5


def test_talkers_shows_its_addresses_and_charts_them(gale, page):
    counts = [{"10.0.0.1": 10 * (second + 1), "10.0.0.2": 20} for second in range(4)]
    show_packets(gale, page, "talkers", counts).finish()
    page.await_text("#state", "finished")
    assert "Window of 2023-11-14 22:13:23 UTC: 2 rows" in page.text("#outputs")
    assert page.texts("#outputs th") == ["src", "packets", "bytes"]
    assert page.rows("#outputs") == [["10.0.0.1", "40", "4,000"], ["10.0.0.2", "20", "2,000"]]
    assert page.text("#outputs [aria-pressed=true]") == "bytes"

    page.find("[name=chart]").click()
    assert page.texts(".chart .values span") == ["40", "20", "0"]
    assert page.texts("figcaption span") == ["10.0.0.1", "10.0.0.2"]
    assert page.each(".chart g path:first-child", "e.getAttribute('d')") == [
        "M0,750L333,500L667,250L1000,0", "M0,500L333,500L667,500L1000,500"]


def test_the_rows_of_two_aggregates_get_a_line_each(gale, page):
    show_packets(gale, page, "customers", [{"192.0.2.9": 3}] * 3,
                 "--set", f"customers={ROOT}/apps/topologies/customers.csv").finish()
    page.await_equal(lambda: page.texts("figcaption span"),
                     [f"Example Hosting · 192.0.2.0/24 · {direction}" for direction in ("in", "out")])


def test_raised_alerts_are_listed_until_they_clear(gale, page):
    topology = gale.topology({
        "parameters": {"input": None},
        "spouts": {"wire": {"type": "packets", "input": "${input}"}},
        "bolts": {
            "rates": {"type": "aggregate", "from": "wire", "by": ["src"], "window": "1s", "compute": {"pps": "count"}},
            "flood": {"type": "alert", "from": "rates", "by": ["src"], "when": "pps > 5", "for": "1s", "clear_after": "3s"},
            "out": {"type": "print", "from": "flood"},
        }})
    process = show_packets(gale, page, topology, [{"10.0.0.1": 9, "10.0.0.2": 2}] * 6)
    page.await_text("#alerts .pill", "1 raised")
    row = dict(zip(page.texts("#alerts th"), *page.rows("#alerts")))
    assert (row["src"], row["pps"], row["state"]) == ("10.0.0.1", "9", "raised")

    def send(seconds, count):
        process.feed(b"".join(pcap_record((START + second) * SECOND, frame("10.0.0.1")) * count for second in seconds))

    send([6], 1), send(range(7, 12), 8)  # a dip that is too short to clear it
    wait_until(lambda: "8" in page.rows("#alerts")[0])
    assert page.rows("#alerts")[0][1:3] == ["raised", "2023-11-14 22:13:20"]
    send(range(12, 22), 1)
    page.await_text("#alerts .pill", "none raised")


def test_values_are_shown_exactly_and_only_after_the_token(gale, page, monkeypatch):
    monkeypatch.setenv("GALE_HTTP_TOKEN", token := "0123456789abcdef")
    fields = {"type": "parse", "from": "lines", "fields": {"constructor": "text", "id": "u64"}}
    process, _ = show(gale, page, from_lines(gale, fields=fields, out={"type": "print", "from": "fields"}), stdin=subprocess.PIPE)
    process.feed(json.dumps({"constructor": f"{MARKUP}\u202e\x1b", "id": 2**60 + 1}) + "\n")
    assert page.text("#refusal") == "Results need this server's token." and not page.text("#outputs")
    page.find("#unlock input").send_keys("wrong é\n")
    page.await_text("#refusal", "That is not this server's token.")
    page.find("#unlock input").send_keys(f"{token}\n")
    page.await_equal(lambda: page.rows("#outputs"), [[f"{MARKUP}\\u202e\\u001b", f"{2**60 + 1:,}"]])
    assert not page.texts("main img, #locked") and token not in page.driver.current_url


def test_a_duration_is_shown_with_its_unit(gale, page):
    packets = {"type": "packets", "input": "-"}
    bolts = {"talks": {"type": "connections", "from": "wire"}, "out": {"type": "print", "from": "talks", "fields": ["rtt"]}}
    process, _ = show(gale, page, gale.topology({"spouts": {"wire": packets}, "bolts": bolts}), stdin=subprocess.PIPE)
    there, back = ("10.0.0.1", "10.0.0.2", 1000, 80, 6), ("10.0.0.2", "10.0.0.1", 80, 1000, 6)
    syns = [data[:38] + bytes(4) + data[42:] for data in (frame(*there, flags=0x02), frame(*back, flags=0x12))]  # from 0
    frames = [*syns, frame(*there, flags=0x10), frame(*there, flags=0x04)]
    records = [pcap_record(10**18 + i * 10**6, data) for i, data in enumerate(frames)]
    records += [pcap_record(10**18 + second * SECOND, frame()) for second in range(1, 20)]
    process.feed(pcap_header() + b"".join(records))
    page.await_equal(lambda: page.rows("#outputs"), [["2 ms"]])
