"""Releases, quarantine, classes and costs in Chromium, on a real store and gateway with scripted devices."""

from playwright.sync_api import expect

import motions
from browser import PHONE, fits_its_screen, visiting
from cila.energy import Cost
from cila.messages import CostRow, Spent
from cila_edge.store import Store
from cila_edge.store.history import Edit, History, Training
from cila_edge.store.models import Artifacts
from cila_export.gate.verdict import ClassScore, Verdict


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
            (state := store.states.reserve()).mkdir(parents=True)
            (state / "state.safetensors").write_text(f"weights of {model}")
            store.models.accept(model, "released", Artifacts(state, b"%d" % model, None))
    return model


def new(*labels):
    return [ClassScore(label, "new", "hold-out", 50, None, 1.0) for label in labels]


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
        page.locator("#release-list").get_by_role("button", name="Model 1").click()
        expect(release).to_contain_text("Gatepassed")


def test_a_rollback_asks_first_and_names_the_classes_that_it_loses(browser, station, link):
    station.device("wrist")
    first = add_model(station, new("walk"))
    add_model(station, new("walk", "wave"))
    third = add_model(station, new("walk", "wave", "spin"))
    station.run(3)
    with visiting(browser, link) as page:
        page.get_by_role("button", name="Roll back to model 2").click()
        expect(page.get_by_role("dialog")).to_contain_text("no longer know “spin”.")
        page.keyboard.press("Enter")  # The focus is on Cancel.
        page.locator("#release-list").get_by_role("button", name="Model 1").click()
        page.get_by_role("button", name="Roll back to this").click()
        assert station.status().model == third
        page.get_by_role("button", name="Roll back", exact=True).click()
        release = page.locator("#release")
        expect(release).to_contain_text("Back to model 1It does not know “wave” and “spin”")
        expect(release).not_to_contain_text("Forgetting")
        expect(release.locator(".chip")).to_have_text(["walk"])
        expect(page.locator("#summary")).to_contain_text("Model1 with 1 class")
    assert station.status().model == first


def test_a_model_that_no_canary_judged_says_so(browser, station, link):
    station.plant()
    station.plant("trial")
    station.run()
    station.now += 3600  # No device comes, and the trial runs out of time.
    station.run()
    with visiting(browser, link) as page:
        expect(page.locator("#release .warn")).to_contain_text("It went out untried")


def test_each_quarantined_batch_is_seen_and_decided_alone(browser, station, link, tmp_path):
    station.plant()
    station.device("wrist").teach("wave", 5)
    (folder := tmp_path / "recordings" / "walk").mkdir(parents=True)
    motions.write_csv(folder / "wrong.csv", motions.segment("spin", 4))
    station.fleet.add([folder.parent])
    station.plant()
    station.fleet.rollback()
    station.run()
    with visiting(browser, link, PHONE) as page:
        page.locator("#advice").get_by_role("button", name="Review").tap()
        honest, wrong = (page.locator(".batch", has_text=label) for label in ("wave", "walk"))
        expect(page.locator("#release")).to_contain_text("The operator rolled it back.")
        expect(honest).to_contain_text("from wrist · 5 windows")
        for batch in honest, wrong:
            expect(batch.locator("path")).to_have_count(len(motions.SIGNAL.channels))
        assert fits_its_screen(page)

        honest.get_by_role("button", name="Accept").tap()
        page.get_by_role("button", name="Accept", exact=True).tap()
        expect(honest).to_contain_text("Accepted")
        expect(honest.get_by_role("button")).to_have_count(0)
        assert [batch.stage for batch in station.fleet.batches()] == ["quarantined", "accepted"]
        wrong.get_by_role("button", name="Discard").tap()
        page.get_by_role("button", name="Discard", exact=True).tap()
        expect(wrong).to_contain_text("Withdrawn")
        expect(page.locator("#advice").get_by_role("button")).to_have_count(0)


def test_classes_are_renamed_merged_and_removed(browser, station, link):
    add_model(station, new("circle", "cirlce", "a/b", "junk"))
    with visiting(browser, link) as page:
        names, toast = page.locator("#class-list strong"), page.locator("#toast")
        page.get_by_role("button", name="Edit").click()
        for name, expected in ("Circle", "merge them"), ("swipe", "“a/b” is now “swipe”"):
            page.get_by_role("button", name="Rename a/b").click()
            page.keyboard.type(f"{name}\n")
            expect(toast).to_contain_text(expected)
        page.get_by_role("button", name="Merge cirlce").click()
        page.get_by_label("Merge into").select_option("circle")
        page.get_by_role("button", name="Merge", exact=True).click()
        page.get_by_role("button", name="Remove junk").click()
        page.get_by_role("button", name="Remove", exact=True).click()
        expect(names).to_have_text(["circle", "swipe"])
    assert station.status().edits == (Edit("a/b", "swipe"), Edit("cirlce", "circle"), Edit("junk", None))


def test_each_update_is_plotted_with_its_parts_and_basis(browser, station, link):
    station.plant()
    parts = Cost("embedding", 0.09, 0, 9.0, "measured"), Cost("head step", 0.01, 0, 1.0, "measured")
    rows = (
        CostRow(1, "transfer", 1, 30.0, 1.0, 44_000, 1000.0, "estimated"),
        CostRow(2, "swap", 1, 20.0, 0.01, 44_000, 0.0, "estimated"),
        CostRow(3, "lesson", 1, 10.0, 0.1, 3000, 10.0, "measured", 4, parts),
    )
    station.device("wrist").beat(costs=rows)
    station.run()
    with visiting(browser, link) as page:
        update = page.locator("#costs .update")
        expect(update).to_contain_text("wrist · model 1 · 4 windows")
        expect(update.locator("tbody tr")).to_have_text(
            [
                "Lesson100 ms3 kB10 mJ measured",
                "embedding90 ms0 B9 mJ measured",
                "head step10 ms0 B1 mJ measured",
            ]
        )
        times, energies = page.locator(".scatter").all()
        heights = times.locator(".point").evaluate_all(
            "all => all.map(it => it.style.getPropertyValue('--height'))"
        )
        assert heights == ["1", "0", "0.5"]
        expect(energies.locator(".point.estimated")).to_have_count(2)
        times.locator(".column").first.click()
        expect(update.locator("tbody")).to_have_text("Transfer1 s44 kB1 J estimated")
        page.get_by_role("button", name="Later").click()
        expect(update).to_contain_text("Swap")
