"""The page in Chromium, on a real store and gateway with scripted devices."""

from playwright.sync_api import expect

from browser import PHONE, fits_its_screen, visiting
from cila.energy import Cost
from cila.messages import Guess, Span, Spent, Undo
from cila_edge import dashboard
from cila_edge.store import Store
from cila_edge.store.history import History, Training
from cila_edge.store.models import Artifacts
from cila_export.gate.verdict import ClassScore, Verdict

MARKUP = "<img src=x onerror=alert(1)><b>WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW"


def add_model(station, scores, objections=()):
    """With `objections` it is rejected, and otherwise released."""
    costs = (
        Cost("training", 12.0, 2_000_000, 45_000.0, "measured"),
        Cost("export", 0.5, 900, 7.0, "estimated"),
    )
    history = History(
        at=station.store.db.clock(),
        trigger="labels",
        labels=tuple(score.label for score in scores),
        training=Training(1.25, 0.1, 0.1, 1.0, costs),
        verdict=Verdict(tuple(scores), 0.021, objections, ()),
    )
    with Store(station.folder) as store, store.db.transaction():
        model = store.models.add(history, " ".join(objections))
        if not objections:
            store.models.accept(model, "released", Artifacts(store.states.reserve(), b"%d" % model, None))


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
        expect(row).to_contain_text("Release 1walk93%")
        row.focus()
        station.device("ankle")
        wrist.extras = {"guess": Guess("unknown", "walk", 0.2), "trouble": "The sensor is unplugged."}
        station.run()
        expect(row).to_contain_text("nearest walk")
        expect(row).to_be_focused()
        expect(page.locator("#device .banner")).to_have_text("The sensor is unplugged.")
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
    add_model(station, [ClassScore(MARKUP, "new", "hold-out", 9, None, 1.0)])
    device.teach(MARKUP, 3, motion="walk")
    device.extras = {
        "guess": Guess(MARKUP, MARKUP, 0.9),
        "trouble": MARKUP,
        "unknowns": (Span(device.session_id, 0, 6),),
        "spent": (Spent(MARKUP, 1, 1.0, 1, 1.0, "estimated"),),
    }
    station.run(4)
    with visiting(browser, link, PHONE) as page:
        for part in "#summary", "#device-list", "#device-head", "#label-list", ".recall", ".costs":
            expect(page.locator(part)).to_contain_text(MARKUP)
        page.get_by_role("button", name="Undo").tap()
        expect(page.locator("#event-list")).to_contain_text(MARKUP)
        assert page.locator("main img, main b, #toast b").count() == 0
        assert fits_its_screen(page)


def test_a_release_shows_its_verdict_and_costs_with_the_worst_class_first(browser, station, link):
    scores = [ClassScore(f"class {n}", "kept", "hold-out", 50, 0.9, 0.9) for n in range(99)]
    add_model(station, [*scores, ClassScore("slipping", "kept", "hold-out", 50, 0.96, 0.88)])
    station.device("wrist").extras = {"spent": (Spent("inference", 100, 0.05, 300_000, 20.0, "estimated"),)}
    station.run(4)
    with visiting(browser, link) as page:
        release, recalls = page.locator("#release"), page.locator(".recall tbody tr")
        expect(release.locator(".facts")).to_contain_text("GatepassedForgetting2.1 pointsCILA's weight1.25")
        expect(release.locator(".costs tbody tr")).to_have_text(
            [
                "Training12 s2 MB45 J measured",
                "Export to int8500 ms900 B7 mJ estimated",
                "Inference ×100500 µs3 kB200 µJ estimated",
            ]
        )
        expect(recalls.first).to_have_text("slipping96%88%")
        expect(recalls).to_have_count(10)
        page.get_by_role("button", name="All 100 classes").click()
        expect(recalls).to_have_count(100)
        expect(page.get_by_role("button", name="Roll back")).to_have_count(0)

        add_model(station, [ClassScore("walk", "forgotten", "hold-out", 50, 0.9, 0.2)], ("It forgot walk.",))
        expect(release).to_contain_text("It forgot walk.Gatefailed")
        expect(recalls).to_have_text(["walkforgotten90%20%"])
        page.locator("#release-list").get_by_role("button", name="Release 1").click()
        expect(release).to_contain_text("Gatepassed")


def test_rolling_back_and_overruling_ask_first(browser, station, link):
    wrist = station.device("wrist")
    first = station.plant()
    station.plant()
    wrist.teach("wave", 5)
    third = station.plant()
    station.run(3)
    with visiting(browser, link) as page:
        page.get_by_role("button", name="Roll back to release 2").click()
        page.keyboard.press("Enter")  # The focus is on Cancel.
        page.locator("#release-list").get_by_role("button", name="Release 1").click()
        page.get_by_role("button", name="Roll back to this").click()
        assert station.status().model == third
        page.get_by_role("button", name="Roll back", exact=True).click()
        expect(page.locator("#release")).to_contain_text("the weights of release 1 again")
        assert (station.status().model, station.status().release) == (first, 4)

        page.locator("#release-list").get_by_role("button", name="Release 3").click()
        page.get_by_role("button", name="Overrule quarantine").click()
        page.get_by_role("button", name="Overrule", exact=True).click()
        expect(page.locator("#toast")).to_have_text("Training begins.")
        assert station.store.models.next_request().model == third


def test_undoing_what_the_fleet_has_learned_rebuilds_its_model(browser, station, link):
    wrist = station.device("wrist")
    station.plant()
    batch = station.fleet.label("wrist", "wave", Span(wrist.session_id, 0, 13))
    wrist.upload(wrist.windows("wave", 5, command=batch.command))
    station.plant()
    station.run()
    with visiting(browser, link) as page:
        expect(page.locator("#label-list")).to_contain_text("learned by the fleet")
        page.get_by_role("button", name="Undo wave").click()
        page.get_by_role("button", name="Undo and rebuild").click()
        expect(page.locator("#label-list")).to_contain_text("undone")
    station.run()
    assert wrist.last(Undo).target == batch.command
    assert station.store.models.next_request().trigger == "withdrawal"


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


def test_a_thousand_devices_come_a_page_at_a_time(browser, station, link):
    with Store(station.folder) as store, store.db.transaction():
        for number in range(1, 1000):
            store.devices.enrol(f"pump-{number}", bytes(32))
    station.device("pump-1000").extras = {"guess": Guess("Cavitation", "Cavitation", 0.8)}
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
