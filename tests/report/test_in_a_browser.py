"""The report as a reader uses it, in Chromium."""

import dataclasses
import os
import re
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from pytest import approx

import simfl
from simfl.plots.timeline_spans import KIND_COLOURS, LOSS_MARKS, RETRANSMISSION_COLOUR
from simfl.report import page as report_page
from simfl.report import write_report
from tests.hand_trace import cellular_run, hand_run, many_copies, two_variants
from tests.runs import assert_same_tables

webdriver = pytest.importorskip("selenium.webdriver")

HOSTILE = "</script><script>document.title='ran'</script><img src=x>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("no Chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-background-networking disable-component-update disable-smooth-scrolling "
    # Without its cache of whole pages, the browser has to rebuild the page on going back.
    flags += "window-size=1200,1000 disable-features=BackForwardCache"
    for flag in [*flags.split(), *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


class Page:
    def __init__(self, browser, file):
        self.browser = browser
        browser.get(file.as_uri())

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def ask(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def view(self):
        return [float(number) for number in re.findall(r"[\d.]+", self["view"].text)]

    def place(self, time, device):
        return self.ask(f"[xOf({time}, plotWidth()), middleOf(deviceRows, {device})]")

    def colour(self, time, device, up=0):
        x, y = self.place(time, device)
        return to_hex(np.array(self.ask(f"[...pen.getImageData({x}, {y - up}, 1, 1).data]")[:3]) / 255).upper()

    def pointer_at(self, time, device):
        """Actions that begin by moving the pointer there."""
        x, y = self.place(time, device)
        left, top = self.ask(
            "(canvas.scrollIntoView(), [canvas.getBoundingClientRect().x, canvas.getBoundingClientRect().y])"
        )
        actions = webdriver.ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(left + x), round(top + y))
        return actions

    def tip(self, time, device):
        self.pointer_at(time, device).perform()
        return self["tip"].text

    def type(self, name, text):
        self[name].send_keys(webdriver.Keys.CONTROL, "a", webdriver.Keys.NULL, webdriver.Keys.DELETE, text)

    def choose_run(self, number):
        self["run"].find_elements("tag name", "option")[number].click()

    def wheel(self, pixels, ctrl):
        box = self.ask("(canvas.scrollIntoView(), canvas.getBoundingClientRect())")
        event = {"type": "mouseWheel", "x": box["x"] + self.ask("LEFT"), "y": box["y"] + 50, "modifiers": 2 * ctrl}
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event | {"deltaX": 0, "deltaY": pixels})

    def wait_for(self, expression):
        pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait(self, 20, 0.05).until(
            lambda page: page.ask(expression)
        )


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open the report of a trace. Its pictures are slow to draw, so they are left out unless asked for."""

    def open_report(trace, pictures=False):
        with monkeypatch.context() as patch:
            if not pictures:
                patch.setattr(report_page, "pictures_of", lambda trace: {})
            return Page(browser, write_report(trace, tmp_path / "report.html", force=True))

    yield open_report
    assert [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_names_stay_text_and_nothing_is_fetched(visit):
    page = visit(dataclasses.replace(two_variants(HOSTILE, "$x_1$"), info={"name": "<b>=1+1"}), pictures=True)
    names = page.ask("[...byId('run').options].map((option) => option.text)")
    assert names == [f"<b>=1+1: {HOSTILE}, seed = 0", "<b>=1+1: $x_1$, seed = 0"]
    assert page.browser.title == "<b>=1+1"
    assert page.ask("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 9
    assert page.ask("performance.getEntriesByType('resource').length") == 0


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(visit):
    page = visit(two_variants())
    page.ask("canvas.scrollIntoView()")
    top = page.ask("scrollY")
    page.wheel(-100, ctrl=False)
    page.wait_for(f"scrollY < {top}")
    assert page.view() == [0, 10]
    page.wheel(-400 * np.log(2), ctrl=True)
    page.wait_for("to < 10")
    assert page.view() == approx([0, 5], abs=0.02)
    assert page.colour(1.5, 0) == KIND_COLOURS["upload"]
    width = page.ask("plotWidth()")
    page.pointer_at(3, 0).click_and_hold().move_by_offset(-round(0.4 * width), 0).release().perform()
    assert page.view() == approx([2, 7], abs=0.02)
    page["whole"].click()
    assert page.view() == [0, 10]


def test_after_going_back_the_controls_and_the_picture_agree(visit, tmp_path):
    page = visit(two_variants())
    page.choose_run(1)
    page.type("devices", "1")
    (tmp_path / "elsewhere.html").write_text("<p>Another page")
    page.browser.get((tmp_path / "elsewhere.html").as_uri())
    page.browser.back()
    assert (page.ask("byId('run').value"), page.view()) == ("study: fast, seed = 0", [0, 5])
    assert (page.ask("byId('devices').value"), page.ask("deviceRows.names")) == ("1", [1])


def test_a_cut_decode_is_not_a_failure_and_one_of_no_length_can_be_pointed_at(visit):
    run = hand_run()
    run.spans.loc[11, "result"] = "cut"
    run.spans.loc[[2, 3], ["start_s", "end_s"]] = 2.0
    page = visit(run)
    assert (page.colour(6.1, 0), page.colour(3.6, 1)) == (KIND_COLOURS["decode cut off"], KIND_COLOURS["layer failed"])
    assert page.tip(6.2, 0).startswith("device 0: decode cut off (layer 1), from 6 s for 0.5 s")
    assert page.tip(2, 0).splitlines()[:3] == [
        "device 0: layer decoded (layer 1), from 2 s for 0 s",
        "device 0: layer decoded (layer 2), from 2 s for 0 s",
        "update 0, round 1: delivered (every layer was decoded)",
    ]


def test_the_causes_of_lost_jobs_are_told_apart_without_pointing(visit):
    run = hand_run()
    run.updates.loc[:2, "outcome"] = ["battery", "offline", "late"]
    page = visit(run)
    for outcome, time, device in (("battery", 3, 0), ("offline", 4, 1), ("late", 6.5, 0)):
        assert page.colour(time, device) == LOSS_MARKS[outcome].colour
        assert LOSS_MARKS[outcome].words in page["legend"].text
    assert "stopped by an empty battery" in page.tip(3.04, 0)


def test_cells_and_retransmissions_are_shown(visit):
    page = visit(cellular_run())
    assert page.ask("deviceRows.names") == [1, 0]
    assert [page.colour(time, 0, up=-20) for time in (1.2, 1.7)] == [KIND_COLOURS["upload"], RETRANSMISSION_COLOUR]
    assert "cell 1\n1 of 2 transport blocks were retransmissions" in page.tip(1.2, 0)


def test_going_to_a_round(visit):
    page = visit(many_copies(hand_run(), 50, {"update": 4, "round": 2, "start_s": 10, "end_s": 10}))
    page.type("round", "50")
    assert page.view() == approx([244, 250], abs=0.2)
    page.type("round", "101")
    assert page["message"].text == "This page holds rounds 1 to 100."


def test_finding_the_slowest_of_many_devices_or_one_by_its_number(visit):
    run = many_copies(hand_run(**{"devices.count": 800}), 400, {"update": 4, "device": 2})
    run.updates.loc[run.updates["update"] == 4 * 123 + 3, "end_s"] = 10.5
    page = visit(run)
    assert "thinner than a pixel" in page["message"].text
    page["slowest"].click()
    assert page["message"].text.startswith("Device 247 took 6.5 s")
    assert page.tip(8, 247).startswith("device 247: compute")
    page["zoom-in"].click()
    page["timeline"].send_keys(webdriver.Keys.ARROW_RIGHT * 5)
    page.type("devices", "780")
    assert "Nothing of these devices lies here" in page["message"].text
    page["devices"].send_keys(webdriver.Keys.ENTER)
    assert page.tip(5.5, 780).startswith("device 780: upload")


def test_a_mistake_under_devices_gets_a_message_and_all_devices(visit):
    page = visit(hand_run())
    for text, message in (("99", "The devices are 0 to 2"), ("1 0", "such as 0-4, 7"), ("1-0", "rising ranges")):
        page.type("devices", text)
        assert message in page["message"].text
        assert page.ask("deviceRows.names") == [0, 1]


def copied_scenario(page, file):
    page.browser.find_element("xpath", "//button[text()='Select all']").click()
    file.write_text(page.ask("getSelection().toString()"), "utf-8")
    return file


def test_a_run_and_a_sweep_are_repeated_from_the_page(visit, tmp_path):
    scenario = {
        "base": "esqfl",
        "rounds": 3,
        "model.kind": "logistic",
        "training.steps": 2,
        "data.samples_per_device": "none",
        "devices.count": 3,
        "devices.max_frequency_hz": [1e9, 1.5e9, 2e9],
        "radio.distance_m": {"uniform": [50, 900]},
    }
    variants = {"<b>": {"server.aggregation": "async"}, "a.b": {"server.deadline_s": 0.3, "radio.power_w": [1, 2, 3]}}
    study = scenario | {"sweep": {"seed": [0, 1], "devices.battery_j": ["none", 0.1]}, "variants": variants}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", simfl.Notice)
        run = simfl.run(scenario)
        assert_same_tables(simfl.run(copied_scenario(visit(run), tmp_path / "run.toml")), run)
        sweep = simfl.sweep(study, out=tmp_path / "first", workers=1)
        again = simfl.sweep(copied_scenario(visit(sweep), tmp_path / "study.toml"), out=tmp_path / "again", workers=1)
    assert sweep.complete and sweep.runs["time_s"].nunique() > 4
    assert_same_tables(again, sweep)
    pd.testing.assert_frame_equal(again.runs, sweep.runs)
