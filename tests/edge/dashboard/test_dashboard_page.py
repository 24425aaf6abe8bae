"""The page in Chromium, on a real store and gateway with scripted devices."""

from playwright.sync_api import expect

from browser import PHONE, fits_its_screen, visiting
from cila.messages import Alert, CostRow, Guess, Span, Statistics, Undo, Unfamiliar
from cila_edge import dashboard
from cila_edge.store import Store

MARKUP = "<img src=x onerror=alert(1)><b>WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW"


def test_the_link_opens_it_and_leaves_the_address_bar(browser, link):
    address, _, token = link.partition("#token=")
    with visiting(browser, address) as page:
        expect(page.get_by_text("This dashboard is private")).to_be_visible()
        page.get_by_label("Link or token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_placeholder("That was not it")).to_be_visible()
        expect(page.locator("main")).to_be_hidden()
        page.get_by_label("Link or token").fill(link)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Add your first device")).to_be_visible()
    with visiting(browser, link) as page:
        expect(page.get_by_text("No release yet")).to_be_visible()
        assert token not in page.url
        page.reload()
        expect(page.get_by_text("Add your first device")).to_be_visible()


def test_an_old_link_leaves_the_good_token(browser, link):
    with visiting(browser, link) as page:
        expect(page.get_by_text("No release yet")).to_be_visible()
        page.goto(link.partition("#")[0] + "#token=old")
        expect(page.locator("#toast")).to_contain_text("out of date")
        page.reload()
        expect(page.get_by_text("No release yet")).to_be_visible()


def test_the_chosen_device_outlives_a_reload_and_typed_text_stays_with_it(browser, station, link):
    for name in "ankle", "wrist":
        station.device(name).extras = {"private": True}
    station.run()
    with visiting(browser, link) as page:
        page.get_by_label("Label", exact=True).fill("meant for the ankle")
        page.locator("#device-list").get_by_role("button", name="wrist").click()
        expect(page.locator("#device h2")).to_have_text("wrist")
        expect(page.get_by_label("Label", exact=True)).to_be_empty()
        page.reload()
        expect(page.locator("#device h2")).to_have_text("wrist")


def test_an_action_is_sent_once_however_often_it_is_pressed(browser, station, link):
    wrist = station.device("wrist")
    wrist.extras = {"private": True}
    wrist.teach("walk", 3)
    station.run()
    with visiting(browser, link) as page:
        held = []  # A change gets no answer, as from a slow gateway.
        page.route("**/api/**", lambda it: it.fallback() if it.request.method == "GET" else held.append(it))
        page.get_by_label("Label", exact=True).fill("wave")
        for name in "Train now", "Undo walk", "Label":
            (button := page.get_by_role("button", name=name, exact=True)).dblclick()
            expect(button).to_be_disabled()
            button.press("Enter")
        page.get_by_label("Label", exact=True).press("Enter")
        with page.expect_response("**/api/fleet*"):
            pass
        assert [it.request.url.partition("/api/")[2] for it in held] == [
            "train",
            "labels/1",
            "devices/wrist/labels",
        ]


def test_activity_shows_all_of_its_advice(browser, station, link):
    station.store.db.add_event("It forgot `walk`. " * 20 + "See `cila fleet quarantine`.")
    with visiting(browser, link, PHONE) as page:
        expect(page.locator(".event code")).to_have_text(["cila fleet quarantine"])
        assert page.locator(".event span").evaluate("it => it.scrollHeight <= it.clientHeight")


def test_it_follows_the_devices_and_keeps_the_focus(browser, station, link):
    wrist = station.device("wrist")
    station.plant()
    wrist.extras = {"guess": Guess("walk", "walk", 0.93)}
    station.run(3)
    with visiting(browser, link) as page:
        row = page.locator("#device-list").get_by_role("button", name="wrist")
        expect(row).to_contain_text("Model 1walk93%")
        row.focus()
        station.device("ankle")
        wrist.extras = {"guess": Guess("unknown", "walk", 0.2), "trouble": "The sensor is unplugged."}
        station.run()
        expect(row).to_contain_text("nearest walk")
        expect(row).to_be_focused()
        expect(page.locator("#device-head .banner")).to_have_text("The sensor is unplugged.")
        wrist.online = False
        station.run(31)
        expect(row).to_contain_text("offline")
        expect(page.get_by_role("button", name="Fetch signal")).to_be_disabled()


def test_it_says_when_the_gateway_is_gone_and_recovers(browser, station):
    (server := dashboard.serving(station.fleet)).__enter__()
    with visiting(browser, dashboard.link(station.folder)) as page:
        expect(page.locator("#state")).to_have_text("Running")
        server.__exit__(None, None, None)
        expect(page.get_by_text("The gateway does not answer")).to_be_visible()
        with dashboard.serving(station.fleet):
            expect(page.get_by_text("The gateway does not answer")).to_be_hidden()


def test_labels_stay_text_and_fit_a_phone(browser, station, link):
    device = station.device("W" * 40)
    device.teach(MARKUP, 3, motion="walk")
    station.plant()
    span = Span(device.session_id, 0, 6)
    device.extras = {
        "guess": Guess(MARKUP, MARKUP, 0.9),
        "trouble": MARKUP,
        "commands": ("Label", "Undo", "Relabel", "Settle"),
        "unfamiliar": (Unfamiliar(1, span, 6.0, 2, 3.0, MARKUP),),
        "alerts": (Alert(1, span, 3.0, 6.0),),
        "costs": (CostRow(1, MARKUP, 1, 0.0, 1.0, 1, 1.0, "estimated"),),
    }
    station.run(4)
    with visiting(browser, link, PHONE) as page:
        for part in "#device-list", "#queue", "#device-head", "#label-list", "#release", "#classes", "#costs":
            expect(page.locator(part)).to_contain_text(MARKUP)
        page.get_by_role("button", name="Edit").tap()
        page.get_by_role("button", name=f"Remove {MARKUP}").tap()
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
        assert fits_its_screen(page)
        page.get_by_role("button", name="Remove", exact=True).tap()
        expect(page.locator("#event-list")).to_contain_text(MARKUP)
        assert page.locator("main img, main b, dialog b, #toast b").count() == 0
        assert fits_its_screen(page)


def test_undoing_what_the_fleet_has_learned_rebuilds_its_model(browser, station, link):
    wrist = station.device("wrist")
    station.plant()
    batch = station.fleet.label("wrist", "wave", Span(wrist.session_id, 0, 13))
    wrist.upload(wrist.windows("wave", 5, command=batch.command))
    station.plant()
    station.run()
    with visiting(browser, link) as page:
        expect(page.locator("#label-list")).to_contain_text("Learned by the fleet")
        page.get_by_role("button", name="Undo wave").click()
        page.get_by_role("button", name="Undo and rebuild").click()
        expect(page.locator("#label-list")).to_contain_text("Withdrawn")
    station.run()
    assert wrist.last(Undo).target == batch.command
    assert station.store.models.next_request().trigger == "withdrawal"


def test_every_label_of_a_device_can_be_seen_and_undone(browser, station, link):
    wrist = station.device("wrist")
    for number in range(25):
        wrist.teach(f"gesture {number}", 1, motion="walk")
    with visiting(browser, link) as page:
        for shown in 22, 25:
            page.get_by_role("button", name="Show more").click()
            expect(page.locator("#label-list .label")).to_have_count(shown)
        expect(page.get_by_role("button", name="Show more")).to_be_hidden()
        page.get_by_role("button", name="Undo gesture 0").click()
        expect(page.locator("#label-list s")).to_have_text("gesture 0")


def test_a_fleet_with_one_class_is_told_what_to_do_next(browser, station, link):
    station.device("fan")
    station.plant()
    with visiting(browser, link) as page:
        expect(page.locator("#advice")).to_contain_text("label a second one")


def test_a_sensor_that_gives_nothing_shows_no_prediction(browser, station, link):
    wrist = station.device("wrist")
    wrist.extras = {
        "guess": Guess("walk", "walk", 1.0),
        "sensor": "silent",
        "trouble": "No samples for 12 min.",
    }
    station.run()
    with visiting(browser, link) as page:
        expect(page.locator("#device-list")).to_contain_text("No samples for 12 min.")
        expect(page.locator("#devices, #device").get_by_text("walk")).to_have_count(0)
        expect(page.locator("#summary")).to_contain_text("1 needs attention")


def test_drift_is_drawn_for_the_fleet_and_the_chosen_device(browser, station, link):
    station.device("wrist")
    now = station.store.db.clock()
    for age_s, device, level in (
        (7200, "wrist", 3.0),
        (600, "wrist", 0.2),
        (300, "ankle", 1.5),
        (9, "wrist", 0.4),
    ):
        with Store(station.folder, clock=lambda age_s=age_s: now - age_s) as store:
            store.devices.record_drift(device, level)
    with visiting(browser, link) as page:
        expect(page.locator("#drift .legend")).to_contain_text("wristat most 1.50")
        page.get_by_label("Period").select_option(label="Last day")
        expect(page.locator("#drift .legend")).to_contain_text("at most 3.00")


def test_a_drifted_device_says_what_to_do_and_its_drift_can_be_accepted(browser, station, link):
    station.plant()
    wrist = station.device("wrist")
    for number, shift in enumerate([0.0] * 20 + [5.0] * 15, 1):
        wrist.beat(statistics=(Statistics(number, "walk", "id", 16, 0, 32 + 32 * shift**2, (shift,) * 32),))
        station.run(1)
    with visiting(browser, link) as page:
        expect(page.locator("#device-head .banner")).to_contain_text("put the sensor right")
        page.get_by_role("button", name="Accept the change").click()
        page.get_by_role("button", name="Accept", exact=True).click()
        expect(page.locator("#toast")).to_contain_text("accepted")
        station.run()
        expect(page.locator("#device-head .banner")).to_have_count(0)


def test_a_thousand_devices_come_a_page_at_a_time(browser, station, link):
    station.device("pump-1000").extras = {"guess": Guess("Cavitation", "Cavitation", 0.8)}
    with Store(station.folder) as store, store.db.transaction():
        for number in range(1, 1000):
            store.devices.enrol(f"pump-{number}", bytes(32))
    station.run()
    with visiting(browser, link) as page:
        names = page.locator("#device-list strong")
        expect(names).to_have_text([f"pump-{number}" for number in range(1, 51)])
        page.get_by_role("button", name="950 more").click()
        expect(names).to_have_count(100)
        page.get_by_label("Find a device").fill("cavit")
        expect(names).to_have_text(["pump-1000"])
        page.get_by_role("button", name="999 need attention").click()
        expect(page.get_by_text("No device matches")).to_be_visible()
