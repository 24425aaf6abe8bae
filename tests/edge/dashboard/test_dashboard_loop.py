"""From a sketch on a serial port, through the browser, to a release: every part is the real one."""

import os
import subprocess
import sys
import time
import tty
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

import motions
from browser import PHONE, fits_its_screen, visiting
from cila.head import Head
from cila.snapshot import Snapshot
from cila_edge.fleet import Fleet
from gestures import SOUND_RATE, stream
from takes_live import state_of
from waiting import wait_until

CILA = [sys.executable, "-m", "cila_cli"]
GATEWAY = "triggers = { quiet_s = 1e6, longest_wait_s = 1e6, drift = false }\nrollout = { trial_windows = 2 }"


class Sketch:
    """Prints as Edge Impulse's forwarder sketch does, only faster."""

    def __init__(self, stack):
        self._board, host = os.openpty()
        stack.callback(os.close, self._board)
        stack.callback(os.close, host)
        tty.setraw(host)
        self.port = os.ttyname(host)

    def play(self, motion, windows):
        rows = motions.segment(motion, windows, seed=5).samples
        lines = ["Started", *("\t".join(f"{value:.3f}" for value in row) for row in rows), ""]
        with open(self._board, "w", newline="", closefd=False) as port:
            port.write("\r\n".join(lines))


@contextmanager
def running(*words):
    with subprocess.Popen([*CILA, *map(str, words)]) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


class Bench(ExitStack):
    """A gateway, its broker, and the runner `wrist`, and any that are added, each on a sketch's port."""

    def start(self, folder, *, state=None, private=False, options=()):
        self.folder, self.fleet = folder, Fleet(folder / "fleet")
        self._release = 1 if state else None
        (folder / "gateway.toml").write_text(GATEWAY)
        (folder / "run.toml").write_text(f"heartbeat_s = 0.3\nprivate = {str(private).lower()}")
        self.fleet.init()
        words = ["--config", folder / "gateway.toml", *(["--state", state] if state else [])]
        self.enter_context(running("gateway", "--fleet", self.fleet.folder, *words))
        self.wait(lambda: self.fleet.status().gateway_running)
        self.sketches = {}
        self.add("wrist", *options)
        self.link = subprocess.check_output(
            [*CILA, "fleet", "dashboard", "--fleet", self.fleet.folder]
        ).decode()
        self.link = self.link.strip()

    def add(self, name, *options):
        self.sketches[name] = sketch = Sketch(self)
        self.fleet.enrol(name, enrolment := self.folder / f"{name}.enrolment")
        options = ["--rate", 50, "--quiet", "--config", self.folder / "run.toml", *options]
        self.enter_context(running("run", sketch.port, "--enrolment", enrolment, *options))
        self.wait(lambda: self.device(name).online and self.device(name).release == self._release)

    def device(self, name="wrist"):
        return next(device for device in self.fleet.status().devices if device.name == name)

    def play(self, motion, windows, name="wrist"):
        """Returns once the device has told the gateway of it."""
        before = self.device(name)
        self.sketches[name].play(motion, windows)
        until_s = before.recent.stop_s + windows * motions.SIGNAL.window / motions.SIGNAL.rate_hz

        def has_arrived():
            # Its time may take as long as the signal to get there, but only a model counts windows.
            device = self.device(name)
            return device.windows >= before.windows + windows or device.recent.stop_s >= until_s

        self.wait(has_arrived)

    def wait(self, condition):
        """Asks seldom, since training yields the processor to whatever else wants it."""
        wait_until(lambda: condition() or time.sleep(0.3), 250)


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


def label(page, name):
    page.get_by_label("Label", exact=True).fill(name)
    page.keyboard.press("Enter")


def across(page, *shares):
    """Points at those shares of the plot's width."""
    (lanes := page.locator(".lanes")).scroll_into_view_if_needed()
    box = lanes.bounding_box()
    return [{"x": box["x"] + share * box["width"], "y": box["y"] + 50} for share in shares]


def drag(page, *shares):
    start, stop = across(page, *shares)
    page.mouse.move(**start)
    page.mouse.down()
    page.mouse.move(**stop, steps=3)
    page.mouse.up()


def swipe(page, start, stop):
    """A finger that lifts while it still moves. The times are given, so a busy machine is as quick."""
    finger, now = page.context.new_cdp_session(page), time.time()
    path = [{"x": x, "y": y} for x, y in np.linspace([*start.values()], [*stop.values()], 4).tolist()]
    touches = [("Start", path[:1]), *(("Move", [point]) for point in path[1:]), ("End", [])]
    for step, (kind, points) in enumerate(touches):
        event = {"type": f"touch{kind}", "touchPoints": points, "timestamp": now + 0.008 * step}
        finger.send("Input.dispatchTouchEvent", event)


def selected_s(page):
    return [float(handle.get_attribute("aria-valuenow")) for handle in page.get_by_role("slider").all()]


def test_the_next_release_knows_a_label_given_in_the_browser(browser, bench, tmp_path, state_folder):
    bench.start(tmp_path, state=state_folder)
    with visiting(browser, bench.link) as page:
        bench.play("walk", 8)
        expect(page.locator("#device-list")).to_contain_text("walk")
        bench.play("spin", 40)
        page.locator("#queue-list").get_by_role("button", name="wrist").first.click()
        expect(page.get_by_label("Label", exact=True)).to_be_focused()

        label(page, "mistake")
        expect(page.locator("#label-list")).to_contain_text("waiting for the next round")
        page.get_by_role("button", name="Undo mistake").click()
        expect(page.locator("#label-list")).to_contain_text("Withdrawn")

        drag(page, 0.95, 0.15)
        windows = int(page.locator("#selected .soft").text_content().split()[1])
        label(page, "Spin")
        expect(page.locator("#toast")).to_have_text(f"wrist took {windows} windows as “Spin”.")
        expect(page.locator("#summary")).to_contain_text(f"{windows} windows")
        page.get_by_role("button", name="Train now").click()
        bench.wait(lambda: len(bench.fleet.models()) == 2)
        expect(page.locator(".recall")).to_contain_text("Spin")
        bench.play("walk", 4)  # For the canary's trial.
        expect(page.locator("#device-list")).to_contain_text("Model 2")
        expect(page.locator("#release")).to_contain_text("Gatepassed")
        expect(page.locator("#release .costs")).to_contain_text("Transfer")

        released = Head(Snapshot(bench.fleet.snapshot()))
        assert set(released.labels) == {"still", "walk", "shake", "Spin"}
        assert np.mean([it.label == "Spin" for it in released.classify(motions.windows("spin"))]) > 0.8

        page.get_by_role("button", name="Roll back to model 1").click()
        page.get_by_role("button", name="Roll back", exact=True).click()
        expect(page.locator("#device-list")).to_contain_text("Model 1")
        assert "Spin" not in Snapshot(bench.fleet.snapshot()).metadata.labels


def test_a_segment_is_selected_by_touch_and_by_keyboard(browser, bench, tmp_path):
    bench.start(tmp_path)
    with visiting(browser, bench.link, PHONE) as page:
        page.get_by_role("button", name="Fetch signal").tap()
        expect(page.locator("#plot")).to_contain_text("holds no signal")
        bench.play("walk", 50)  # More than one message holds.
        page.get_by_label("How far back").select_option(label="Last 10 min")
        page.get_by_role("button", name="Fetch signal").tap()
        expect(page.locator("#selected")).to_contain_text("windows")
        length_s = selected_s(page)[1]
        assert length_s > 120 and fits_its_screen(page)

        swipe(page, *across(page, 0.2, 0.6))
        wait_until(lambda: selected_s(page) == pytest.approx([0.2 * length_s, 0.6 * length_s], abs=1))

        page.get_by_role("button", name="Zoom in").tap()
        wait_until(lambda: selected_s(page) == pytest.approx([0, 0.4 * length_s], abs=1))
        page.get_by_role("button", name="Zoom out").tap()
        assert selected_s(page) == pytest.approx([0.2 * length_s, 0.6 * length_s], abs=1)

        end = page.get_by_role("slider", name="End of the segment")
        end.press("Home")
        expect(page.locator("#selected")).to_contain_text("Select at least 2.56 s")
        expect(page.get_by_role("button", name="Label", exact=True)).to_be_disabled()
        for key in "PageUp", "PageUp", "ArrowLeft":
            end.press(key)
        label(page, "unknown")
        expect(page.locator("#toast")).to_contain_text("choose another label")
        label(page, "walk")
        expect(page.locator("#label-list")).to_contain_text("waiting for the next round")
        expect(page.locator("#labelled")).to_contain_text("labelled “walk” already")

        # A finger that scrolls the page is never quite straight, and must leave the selection alone.
        (start,) = across(page, 0.7)
        selection_s, top = selected_s(page), page.evaluate("scrollY")
        swipe(page, start, {"x": start["x"] + 30, "y": start["y"] + 150})
        wait_until(lambda: page.evaluate("scrollY") < top - 50)
        assert selected_s(page) == selection_s
    (batch,) = bench.fleet.batches()
    assert batch.span.stop_s - batch.span.start_s == pytest.approx(0.19 * length_s, abs=0.1)


def test_a_private_device_is_taught_unseen(browser, bench, tmp_path):
    bench.start(tmp_path, private=True)
    bench.play("walk", 10)
    with visiting(browser, bench.link) as page:
        expect(page.get_by_text("This device is private")).to_be_visible()
        expect(page.get_by_role("button", name="Fetch signal")).to_be_hidden()
        page.get_by_label("How far back").select_option(label="Last 10 min")
        label(page, "walk")
        expect(page.locator("#toast")).to_contain_text("windows as “walk”")
    assert not bench.fleet.status().windows


def test_one_answer_deals_with_a_group_across_devices(browser, bench, tmp_path, state_folder):
    bench.start(tmp_path, state=state_folder)
    bench.add("ankle")
    with visiting(browser, bench.link) as page:
        groups, toast = page.locator("#queue-list .row"), page.locator("#toast")

        def review(motion):
            for name in bench.sketches:
                bench.play(motion, 12, name)
            expect(groups.locator("strong")).to_have_text(["ankle and wrist"])
            groups.click()
            expect(page.get_by_label("Label", exact=True)).to_be_focused()

        review("spin")
        expect(page.locator("#alert-list .chip")).to_have_text(["going on"] * 2)
        expect(page).to_have_title("2 alerts · Cila")
        shown = page.locator("#device h2").text_content()
        page.get_by_role("button", name="Next (1 of 2)").click()
        expect(page.locator("#device h2")).not_to_have_text(shown)
        page.get_by_role("button", name="Dismiss").click()
        expect(groups).to_have_count(0)
        for name in bench.sketches:
            bench.play("walk", 12, name)
        expect(page.locator("#alert-list .chip")).to_have_text(["ended"] * 2)

        review("spin")
        label(page, "spin")
        expect(toast).to_contain_text("2 devices took")
        expect(groups).to_have_count(0)
        assert {(it.device, it.label) for it in bench.fleet.batches()} == {
            ("ankle", "spin"),
            ("wrist", "spin"),
        }

        review("wave")
        page.get_by_role("button", name="This is normal").click()
        expect(toast).to_contain_text("as normal")
        bench.wait(lambda: {bench.device(name).normal for name in bench.sketches} == {"learned"})


def test_a_device_learns_and_forgets_its_normal(browser, bench, tmp_path, state_folder):
    bench.start(tmp_path, state=state_folder)
    with visiting(browser, bench.link) as page:
        facts = page.locator("#device .facts")
        page.get_by_role("button", name="Learn normal").click()
        page.get_by_label("For how long").select_option(label="The next 10\u00a0min of signal")
        page.get_by_role("button", name="Start").click()
        expect(facts).to_contain_text("10 min to go")
        bench.play("spin", 30)
        page.get_by_role("button", name="Stop learning").click()
        expect(facts).to_contain_text("Own normallearned")
        bench.play("spin", 3)
        expect(facts).to_contain_text("Anomaly0.")
        page.get_by_role("button", name="Forget normal").click()
        page.get_by_role("button", name="Forget", exact=True).click()
        expect(facts).to_contain_text("Own normalnone")
        bench.play("spin", 8)
        expect(page.locator("#device .banner.bad")).to_contain_text("alert")


def test_a_board_is_taught_from_the_page_and_shows_what_that_cost(browser, bench, tmp_path, state_folder):
    bench.start(tmp_path, state=state_folder, options=["--board", "qemu-m4"])
    with visiting(browser, bench.link) as page:
        bench.play("spin", 8)
        page.locator("#queue-list .row").click()
        expect(page.get_by_label("Label", exact=True)).to_be_focused()
        label(page, "spin")
        expect(page.locator("#costs .update")).to_contain_text("Lesson")
        expect(page.locator("#costs .update")).to_contain_text("head step")
        bench.play("spin", 2)
        expect(page.locator("#device .facts")).to_contain_text("Predictionspin")


class Microphone(Bench):
    def add(self, name):
        self.fleet.enrol(name, enrolment := self.folder / f"{name}.enrolment")
        words = "run", "-", "--enrolment", enrolment, "--quiet", "--config", self.folder / "run.toml"
        self._pipe = self.enter_context(subprocess.Popen([*CILA, *words], stdin=subprocess.PIPE)).stdin
        soundfile.write(header := self.folder / "empty.wav", [], SOUND_RATE)
        self._pipe.write(header.read_bytes())
        wait_until(lambda: self.device(name).release, 250)

    def say(self, words, seed):
        samples, _ = stream(words, np.random.default_rng(seed))
        self._pipe.write((samples * 2**15).astype("<i2").tobytes())
        self._pipe.flush()


def test_five_takes_of_a_new_word_are_shown_and_taught(browser, tmp_path):
    state_of("keyword").save(tmp_path / "state")
    with Microphone() as bench:
        bench.start(tmp_path, state=tmp_path / "state")
        with visiting(browser, bench.link) as page:
            events = page.get_by_label("Latest events").locator(".chip")
            bench.say(5 * ["low"], seed=1)
            expect(events).to_have_text(5 * ["unknown"])
            page.locator("#seconds").select_option("120")
            page.get_by_role("button", name="Fetch signal").click()
            expect(page.locator("#selected")).to_contain_text("each take in it is learned")
            drag(page, 0.03, 0.98)
            label(page, "low")
            expect(page.locator("#toast")).to_have_text("wrist took 5 takes as “low”.")
            bench.say(["low", "rise"], seed=2)
            expect(events).to_have_text(["rise", "low", *5 * ["unknown"]])
            assert fits_its_screen(page)
