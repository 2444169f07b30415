"""The profile page, used in Chromium."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ipubuild
from ipubuild.tools.profile.page import profile_page
from ipubuild.tools.show.memory import fullest_tile
from tests.tools.profiled import NAME, looped, named, profiled

pytestmark = pytest.mark.browser
PHONE = {"viewport": {"width": 420, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def browse():
    """Opens a page. The test fails if any logs to the console, opens a dialog or asks for anything but a page here."""
    from playwright.sync_api import sync_playwright

    complaints = []

    def open_page(path, fragment="", **options):
        page, folder = browser.new_page(offline=True, **options), Path.cwd().as_uri()
        page.set_default_timeout(10_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda it: complaints.append(it))
        page.on("request", lambda it: (it.is_navigation_request() and folder in it.url) or complaints.append(it.url))
        page.goto(path.absolute().as_uri() + fragment)
        page.wait_for_selector("body[data-ready]")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield open_page
        browser.close()
    assert complaints == []


def written(profile, other=None):
    Path("profile.html").write_bytes(profile_page(profile, [], other))
    return Path("profile.html")


@pytest.fixture
def profile():
    return profiled(looped("2x2x2"))


@pytest.fixture
def page(profile, browse):
    return browse(written(profile))


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def drawn(page, canvas):
    settle(page)
    return page.locator(canvas).evaluate("(it) => it.toDataURL()")


def cells(page, rows):
    return page.locator(f"{rows}:visible").evaluate_all(
        "(rows) => rows.map((it) => [...it.cells].map((c) => c.innerText))"
    )


def number(text):
    return 0 if text == "same" else int(text.replace(",", ""))


def cycles_in_view(page):
    settle(page)
    words = page.inner_text("#timeline-range").split()
    return number(words[2]), number(words[4])


def has_focus(page, selector):
    return page.locator(selector).evaluate("(it) => it === document.activeElement")


def view(page):
    """What the controls say, and what is drawn and listed under them."""
    controls = [it.input_value() for it in page.locator("input").all()]
    charts = [drawn(page, it) for it in ("#tiles", "#totals", "#addresses")]
    return controls, charts, page.inner_text("main")


def test_the_fullest_tile_lists_what_show_does_and_any_other_moment(profile, page):
    peak, parts = (it.columns for it in fullest_tile(profile.contents))
    page.fill("#tile", "5")
    page.fill("#moment", "0")
    page.click("#fullest-tile")
    assert page.input_value("#tile") == str(peak["tile"][0])
    assert f"{peak['bytes'][0]:,} bytes, at moment {peak['moment'][0]}," in page.inner_text("#tile-peak")
    assert peak["during"][0] in page.inner_text("#tile-peak")
    listed = [(name, number(size)) for name, size, *_ in cells(page, "#live-buffers tbody tr")]
    assert listed == list(zip(parts["what"], parts["bytes"], strict=True))

    table, tile = profile.contents.buffers, peak["tile"][0]
    reserved = profile.peak_parts["code"][tile] + profile.peak_parts["rows"][tile]
    for moment in range(table.last.max() + 1):
        page.fill("#moment", str(moment))
        live = table.size_bytes[(table.first <= moment) & (moment <= table.last), tile].sum()
        assert number(page.inner_text("#live-total")) == live + reserved
    page.click("#totals", position={"x": 65, "y": 50})
    assert page.input_value("#moment") == "0"


def test_the_view_survives_back_a_reload_and_a_copied_link(page, browse):
    page.click("#zoom-in")
    page.click("#operator-table th >> text=Compute")
    page.fill("#operators input", "gemm")
    page.fill("#moment", "2")
    page.fill("#tile", "5")
    before = view(page)
    Path("elsewhere.html").write_text("<p>Elsewhere")
    page.goto(Path("elsewhere.html").absolute().as_uri())
    for leave in (page.go_back, page.reload):
        leave()
        page.wait_for_selector("body[data-ready]")
        assert view(page) == before
    assert view(browse(Path("profile.html"), "#" + page.url.partition("#")[2])) == before

    page.click("#exchange-table a")
    assert view(page) != before
    page.go_back()
    assert view(page) == before


def test_a_garbled_link_opens_the_usual_view(page, browse):
    fragment = "#cycles=x&tiles=1_&moment=1e9&operator=none&section=%&operator-table-order=99_ascending"
    assert view(browse(Path("profile.html"), fragment)) == view(page)


def test_a_wrong_tile_shows_the_range_and_no_figures(page):
    for wrong in ("1500", "8", "-1", "2.5", ""):
        page.fill("#tile", wrong)
        assert page.inner_text("#tile-peak") == "Give a whole number from 0 to 7."
        assert page.locator("#tile-figures").is_hidden()
        page.fill("#tile", "7")
        assert page.locator("#live-buffers").is_visible()


def test_added_and_removed_exchanges_add_up_and_lead_to_their_phases(profile, browse):
    whole = profiled(looped("4x2x1"))
    for after, before, absent_column in ((whole, profile, 4), (profile, whole, 3)):
        page = browse(written(after, before))
        for table, key in (("#moved-operators", "total"), ("#moved-exchanges", "exchange")):
            *rows, total = cells(page, f"{table} > :not(thead) tr")
            difference = after.metrics["cycles"][key] - before.metrics["cycles"][key]
            assert sum(number(row[1]) for row in rows) == number(total[1]) == difference
        assert [row[absent_column] for row in rows if row[0] == "up: partial sums"] == ["absent"]
    link = page.locator("#moved-exchanges tr", has_text="up: partial sums").locator("a")
    link.click()
    page.hover("#tiles")
    assert f"phase {link.inner_text()}, iteration 1 of 5" in page.inner_text("#tooltip")
    assert "Exchange for up" in page.inner_text("#tooltip")


def test_a_plan_gives_cycles_by_kernel_and_names_the_blocks_axes(profile, page):
    up = next(it for it in profile.operators if it.name == "up")
    row = page.locator(f"tr[data-node='{up.node}']")
    row.locator("summary").click()
    assert sum(number(it.split()[0]) for it in row.locator("dt").all_inner_texts()) == up.compute
    assert "rows=16 contraction=32 columns=32" in row.inner_text()


def test_filters_match_names_and_say_when_nothing_does(page):
    page.fill("#operators input", "out")
    assert [row[0] for row in cells(page, "#operator-table tbody tr")] == ["out"]
    for section in ("#operators", "#exchanges"):
        page.fill(f"{section} input", "norm")
        assert cells(page, f"{section} tbody tr") == []
        assert "Nothing matches “norm”" in page.inner_text(section)


def test_sorting_returns_to_the_top(page):
    scroller = page.locator("#exchanges .scroll")
    assert scroller.evaluate("(it) => { it.style.maxHeight = '90px'; it.scrollTop = 60; return it.scrollTop }") > 0
    page.click("#exchanges th >> text=Horizon")
    assert scroller.evaluate("(it) => it.scrollTop") == 0
    horizons = [number(row[3]) for row in cells(page, "#exchanges tbody tr")]
    assert horizons == sorted(horizons, reverse=True)


def test_a_jump_shows_every_tile_and_hands_the_keys_to_the_timeline(page):
    link = page.locator("#operator-table a").first
    link.press("Enter")
    fresh = drawn(page, "#tiles")
    assert has_focus(page, "#tiles")
    page.keyboard.press("]")
    assert drawn(page, "#tiles") != fresh
    link.press("Enter")
    assert drawn(page, "#tiles") == fresh
    page.press("nav >> text=Exchanges", "Enter")
    page.keyboard.press("Tab")
    assert has_focus(page, "#exchanges input")


def test_the_tooltip_follows_a_pan_by_keys(page):
    page.click("#zoom-in")
    page.focus("#tiles")
    page.hover("#tiles")
    before = page.inner_text("#tooltip")
    page.keyboard.press("ArrowRight")
    settle(page)
    after = page.inner_text("#tooltip")
    page.hover("h1")
    page.hover("#tiles")
    assert before != after == page.inner_text("#tooltip")


def test_a_double_click_zooms_and_chooses_nothing(page):
    page.fill("#tile", "0")
    before, place = cycles_in_view(page), {"x": 600, "y": 420}
    page.dblclick("#tiles", position=place)
    assert (page.input_value("#tile"), cycles_in_view(page) != before) == ("0", True)
    page.click("#tiles", position=place)
    assert page.input_value("#tile") == "7"


def test_the_theme_is_remembered(page):
    light = drawn(page, "#tiles")
    page.click("#theme")
    dark = drawn(page, "#tiles")
    page.reload()
    assert drawn(page, "#tiles") == dark != light


def test_each_repeat_has_a_view_and_the_first_calls_phases_lead_nowhere(profile, page):
    for repeat, runs in ((1, 5), (2, 3)):
        page.click(f"text=One iteration of Repeat {repeat}")
        page.hover("#tiles")
        assert f"iteration 1 of {runs}" in page.inner_text("#tooltip")
    for section in ("#operators", "#exchanges"):
        once = page.locator(f"{section} tbody tr", has=page.get_by_text("first call", exact=True))
        assert (once.count() > 0, once.locator("a").count()) == (True, 0)
    assert f"first call takes {profile.metrics['first_call_extra_cycles']:,} more" in page.inner_text("#timeline")
    page.fill("#moment", "0")
    assert "of the first call" in page.inner_text("#moment-name")


def test_a_pinch_zooms_and_a_tap_describes(profile, browse):
    page = browse(written(profile), **PHONE)
    page.tap("nav >> text=Timeline")
    page.tap("#tiles")
    assert "phase" in page.inner_text("#tooltip")
    assert page.locator("#tooltip").is_visible()
    low, high = cycles_in_view(page)
    touches, y = page.context.new_cdp_session(page), page.locator("#tiles").bounding_box()["y"] + 100
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchMove", 120), ("touchEnd", 0)):
        fingers = [{"x": 240 + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    near_low, near_high = cycles_in_view(page)
    assert near_high - near_low == pytest.approx((high - low) / 4, rel=0.05)
    assert page.locator("#tooltip").is_hidden()


@pytest.mark.parametrize("name", [NAME, "very_long_name" * 30], ids=["markup", "long"])
def test_names_stay_text_and_push_nothing_out_of_view(profile, browse, name):
    path, shown = written(profiled(named(name)), profile), name.replace("\x1b", "\\x1b")
    page = browse(path)
    for table in ("#operator-table", "#moved-operators", "#live-buffers"):
        assert shown in page.inner_text(table)
    page.locator("#operator-table a", has_text=shown).click()
    page.reload()
    assert shown in page.inner_text("#operator-table tr.chosen")
    page.hover("#tiles")
    assert shown in page.inner_text("#tooltip")
    assert page.locator("img").count() == 0

    phone = browse(path, **PHONE)
    phone.tap("summary")
    assert [it.evaluate("document.documentElement.scrollWidth") for it in (page, phone)] == [1280, 420]
    assert phone.locator(".scroll").evaluate_all("(all) => all.every((it) => it.scrollWidth <= it.clientWidth)")
    for link in phone.locator("nav a").all():
        link.tap()
        header, title = phone.locator("header").bounding_box(), phone.locator(f"{link.get_attribute('href')} h2")
        assert title.first.bounding_box()["y"] >= max(0, header["y"] + header["height"])


def test_evidence_of_every_kind_says_what_it_was_held_against(workspace, browse):
    def validate(log, *options):
        workspace.run("validate", workspace.package, "--log", workspace.package.with_name(log), *options)

    workspace.build("--set", "models.mlp.seed=1")
    validate("validation-stale.json")
    modelled = workspace.build().json["cycles"]["total"]
    validate("validation.json", "--set", "validate.absolute=0.25", "--set", "validate.relative=0.5")
    validate("validation-emulated.json", "--on", "emulator")
    workspace.run("run", workspace.package, "--outputs", "out.npz")
    validate("validation-device.json", "--outputs", "out.npz", "--backend", "c600", "--cycles", "31000")
    np.savez("wrong.npz", y=np.load("out.npz")["y"] + 1)
    np.savez("in.npz", x=np.zeros((1, 45, 200)))
    validate("validation-failed.json", "--inputs", "in.npz", "--outputs", "wrong.npz", "--backend", "c600")
    workspace.run("profile", "mlp")

    articles = browse(workspace.package.with_name("profile.html")).locator("#evidence article").all_inner_texts()
    emulated = json.loads(workspace.package.with_name("validation-emulated.json").read_text())["emulated_cycles"]
    expected = [
        ("PASS", "within 0.25 + 0.5 x abs(reference)", "computed in F32", "test values, from seed 0"),
        ("PASS", "supplied from a device", f"Measured cycles\n31,000, against {modelled:,} modelled"),
        ("PASS", f"Emulated cycles\n{emulated:,}, against {modelled:,} modelled"),
        ("FAIL", "out of tolerance", "supplied: x ("),
        ("STALE", "validate again"),
    ]
    for article, phrases in zip(articles, expected, strict=True):
        assert [it for it in phrases if it not in article] == []
    assert ["Tolerance" in it for it in articles] == [True] * 4 + [False]
    assert ["Measured" in it for it in articles] == [False, True, False, False, False]


def test_a_package_with_nothing_to_run_has_a_page(browse):
    graph = ipubuild.GraphBuilder()
    graph.output("y", graph.transpose(graph.input("x", (4, 8))))
    page = browse(written(profiled(ipubuild.compile(graph.finish(), 2))))
    for canvas in ("#tiles", "#totals", "#addresses"):
        page.dblclick(canvas)
    assert "the end of the call" in page.inner_text("#moment-name")


def test_the_vits_page_draws_zooms_and_follows_the_reader(workspace, browse):
    assert workspace.run("build", "vit", "--set", "search.weight_copies=null").status == 0
    assert workspace.run("profile", "vit").status == 0
    path = Path("artifacts/vit/profile.html")
    assert path.stat().st_size < 10**7
    page, dark = browse(path), browse(path, color_scheme="dark")
    for canvas in ("#overview", "#tiles", "#peaks", "#totals", "#addresses"):
        assert drawn(page, canvas) != drawn(dark, canvas)

    ranges = [cycles_in_view(page)]
    for control in ("#zoom-in", "#whole-call", "tr[data-node] a", "tr[data-phase] a"):
        page.locator(control).first.click()
        ranges.append(cycles_in_view(page))
    assert len(set(ranges)) == len(ranges)
    page.hover("#tiles")
    assert page.locator("#tooltip").is_visible()

    fullest = drawn(page, "#addresses")
    page.fill("#tile", "1471")
    assert drawn(page, "#addresses") != fullest
    page.fill("#operators input", "pool_kv")
    assert {row[0][:7] for row in cells(page, "#operator-table tbody tr")} == {"pool_kv"}
