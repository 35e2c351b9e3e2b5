import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import pytest
from pytest import approx

from simfl import limits
from simfl.errors import InputError
from simfl.report import write_report
from tests.hand_trace import emptied, failed_run, hand_run, hand_sweep, troubled_sweep, two_variants

HOSTILE = "</script><script>document.title='ran'</script><img src=x>"

# Runs in the page after its own script, and acts as a user would.
VISITOR = """
const seen = {}, stage = document.getElementById("timeline"), box = stage.getBoundingClientRect();
const element = (id) => document.getElementById(id), shown = () => element("view").textContent;
const place = (share, y) => ({clientX: box.left + 92 + share * (box.width - 104), clientY: box.top + y});
const pointer = (type, share, y) => stage.dispatchEvent(new PointerEvent(type, place(share, y)));
const colour = (share, y) =>
  [...stage.getContext("2d").getImageData(92 + share * (box.width - 104), y, 1, 1).data].slice(0, 3);
const change = (id, property, value, type) => {
  element(id)[property] = value;
  element(id).dispatchEvent(new Event(type));
};
seen.opened = shown();
seen.upload = colour(0.15, 60);
pointer("pointermove", 0.375, 280);
seen.tip = element("tip").textContent;
stage.dispatchEvent(new WheelEvent("wheel", {...place(0, 50), deltaY: -400 * Math.LN2}));
seen.zoomed = shown();
seen.zoomedUpload = colour(0.3, 60);
pointer("pointerdown", 0.6, 50); pointer("pointermove", 0.2, 50); pointer("pointerup", 0.2, 50);
seen.dragged = shown();
element("whole").click();
seen.whole = shown();
change("devices", "value", "1", "input");
pointer("pointermove", 0.9, 60);
seen.filtered = element("tip").textContent;
change("run", "selectedIndex", 1, "change");
seen.other = shown();
seen.names = [...element("run").options].map((option) => option.text);
seen.title = document.title;
seen.images = [...document.images].map((image) => image.naturalWidth > 0);
seen.requests = performance.getEntriesByType("resource").length;
document.body.textContent = JSON.stringify(seen);
"""


def visit(page, folder):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("no Chromium on PATH")
    page.write_text(page.read_text("utf-8") + f"<script>onload = () => {{{VISITOR}}}</script>", "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
    flags += "disable-component-update window-size=1200,900 dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.DOTALL)[1]))


def seconds(view):
    return [float(number) for number in re.findall(r"[\d.]+", view)]


def timeline_data(page):
    return json.loads(re.search(r'id="timeline-data">(.*?)</script>', page.read_text("utf-8"))[1])


def test_the_timeline_zooms_in_a_browser_and_names_stay_text(tmp_path):
    sweep = dataclasses.replace(two_variants(HOSTILE, "$x_1$"), info={"name": "<b>=1+1"})
    seen = visit(write_report(sweep, tmp_path / "report.html"), tmp_path)
    assert seen["opened"] == seen["whole"] == "0 to 10 s"
    assert seen["upload"] == seen["zoomedUpload"] == [0xE6, 0x9F, 0x00]
    assert seen["tip"].startswith("device 1: layer failed (layer 2)\nfrom 3.5 s for 0.5 s\nupdate 1, round 1: partial")
    assert seconds(seen["zoomed"]) == approx([0, 5], abs=0.02)
    assert seconds(seen["dragged"]) == approx([2, 7], abs=0.02)
    assert seen["filtered"].startswith("device 1: compute")
    assert seen["other"] == "0 to 5 s"
    assert seen["names"] == [f"<b>=1+1: {HOSTILE}, seed = 0", "<b>=1+1: $x_1$, seed = 0"]
    assert seen["title"] == "<b>=1+1"
    assert seen["images"] == [True] * 9
    assert seen["requests"] == 0


def test_a_runs_page_holds_its_figures_and_links_to_nothing(tmp_path):
    run = dataclasses.replace(hand_run(), info={"name": "tiny", "scenario": {"radio": {"snr_db": [3, 4]}}})
    page = write_report(run, tmp_path / "report.html", target=0.6).read_text("utf-8")
    for words in (
        "80.0% at depth 2",
        "<td>66.7% (95% interval 20.8 to 93.9)</td><td>80.0%</td>",
        "<td>4.00 s</td><td>4.00 J</td><td>200 bit</td>",
        "radio.snr_db</td><td>[3, 4]",
    ):
        assert words in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    with pytest.raises(InputError, match="exists"):
        write_report(run, tmp_path / "report.html")


@pytest.mark.parametrize(
    ("trace", "words"),
    [
        (troubled_sweep(), "failed: the worker died"),
        (hand_sweep(["seed"], (0, failed_run())), "1 failed"),
        (emptied(hand_run(status="incomplete")), "INCOMPLETE"),
    ],
)
def test_runs_that_did_not_finish_are_named(trace, words, tmp_path):
    page = write_report(trace, tmp_path / "report.html", target=0.8).read_text("utf-8")
    assert words in page
    assert not re.search(r"<td>[^<]*\b(nan|inf)\b", page, re.IGNORECASE)


def test_a_run_too_long_for_the_page_is_cut_where_it_says(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "REPORT_SPANS", 4)
    run = emptied(hand_run(), "evaluations")
    (packed,) = timeline_data(write_report(run, tmp_path / "report.html", start_s=3.2))["runs"]
    assert (packed["limits"], packed["whole"]) == ([3.2, 4], 10)
    with pytest.raises(InputError, match="no span ends after"):
        write_report(run, tmp_path / "late.html", start_s=11)
