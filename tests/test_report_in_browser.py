from dataclasses import replace

import numpy as np
import pytest

import petseg

NAME = '</script><img src=x onerror="document.title=1"> & {{ 7 }} "Leber"'


@pytest.fixture(scope="module")
def result(phantom):
    names = {label: name for label, name in phantom.truth.names.items() if label != 1}
    truth = replace(phantom.truth, names=names | {4: NAME})
    return petseg.Result(truth, petseg.tacs(phantom.scan, truth), "rat", phantom.scan).corrected(petseg.pvc.Options(4))


@pytest.fixture(scope="module")
def address(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    result.save(folder, report=True)
    return next(folder.glob("*.html")).as_uri()


@pytest.fixture
def page(browser, address):
    browser.get(address)
    wait(browser, "$('#legend button')")
    yield browser
    assert browser.get_log("browser") == []


def wait(page, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(page, 30, 0.05).until(lambda _: page.execute_script(f"return Boolean({condition})"))


def find(page, selector):
    return page.find_element("css selector", selector)


def texts(page, selector):
    return page.execute_script(
        "return $$(arguments[0]).filter(e => e.checkVisibility()).map(e => e.textContent)", selector
    )


def enter(page, selector, value):
    page.execute_script(
        "const e = $(arguments[0]); e.value = arguments[1]; e.dispatchEvent(new Event('input'))", selector, value
    )


def pixels(page):
    """The middle of the coronal slice, shape (pixels, 3)."""
    script = """const c = $('[data-plane=Coronal] canvas'), copy = blank(40, 120).getContext('2d');
        copy.drawImage(c, 20 - (c.width >> 1), 60 - (c.height >> 1));
        return [...copy.getImageData(0, 0, 40, 120).data]"""
    return np.reshape(page.execute_script(script), (-1, 4))[:, :3]


def test_all_is_drawn_from_the_one_file_with_warnings_first(page, result):
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.execute_script("return $('main').firstElementChild.id") == "warnings"
    assert texts(page, "#warnings li") == petseg.report.warnings_of(result)
    assert texts(page, "tbody bdi")[0] == "brain" and "segment_1" not in texts(page, "tbody bdi")
    assert len(texts(page, "#chart path")) == sum(map(len, result.segmentation.organs.values()))


def test_names_stay_text_and_can_be_searched(page):
    find(page, "#filter").send_keys("leber")
    assert texts(page, "tbody bdi") == [NAME]
    find(page, "tbody tr:not([hidden]) bdi").click()
    assert texts(page, "#chosen") == [NAME]
    assert len(texts(page, "#chart path.raw")) == 1
    assert page.title == "rat · petseg"


def test_the_table_sorts_by_number(page):
    page.find_element("xpath", "//th/button[.='Volume']").click()
    volumes = [float(text) for text in texts(page, "#organ-regions td:nth-child(4)")]
    assert len(set(volumes)) > 2 and volumes == sorted(volumes)


def test_a_click_in_the_projection_finds_the_organ_its_voxel_and_its_activity(page, result, phantom_data):
    from selenium.webdriver import ActionChains

    canvas = find(page, "#projection canvas")
    height = page.execute_script("return placement(panes[0]).perMm * extent(0)")
    ActionChains(page).move_to_element_with_offset(canvas, 0, -int(0.36 * height)).click().perform()
    (point,) = texts(page, "#point")
    assert texts(page, "tr.chosen bdi") == ["brain"] and result.find(point) == result.find("brain")
    mean = np.average(phantom_data[tuple(map(int, point[6:].split(",")))], weights=result.curves.timing.duration)
    assert float(texts(page, "#value")[0].split()[-1].replace(",", "")) == pytest.approx(mean, rel=0.08)


def test_the_wheel_goes_through_the_slices_of_each_plane(page):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    for plane, axis in (("Sagittal", 0), ("Coronal", 1), ("Transaxial", 2)):
        before = np.array(texts(page, "#point")[0][6:].split(","), int)
        origin = ScrollOrigin.from_element(find(page, f"[data-plane={plane}] canvas"))
        ActionChains(page).scroll_from_origin(origin, 0, 100).perform()
        wait(page, f"$('#point').textContent !== 'voxel:{','.join(map(str, before))}'")
        after = np.array(texts(page, "#point")[0][6:].split(","), int)
        assert abs(after - before).tolist() == np.eye(3)[axis].tolist()
        assert texts(page, f"[data-plane={plane}] output") == [f"{plane}, {'xyz'[axis]} = {after[axis]}"]


def test_the_controls_change_the_picture_as_they_say(page):
    assert np.ptp(pixels(page), axis=1).max() > 50
    enter(page, "#outlines", "none")
    plain = pixels(page)
    assert np.ptp(plain, axis=1).max() == 0
    find(page, "#invert").click()
    assert np.quantile(abs(pixels(page) + plain - 255), 0.95) <= 2  # all but the crosshair
    find(page, "#invert").click()
    enter(page, "#high", 4 * float(find(page, "#high").get_attribute("value")))
    assert np.median(pixels(page)) == pytest.approx(np.median(plain) / 2, abs=2)
    dim = pixels(page)
    enter(page, "#zoom", 2)
    assert page.execute_script("return placement(panes[1]).perMm * extent(0) > 2 * panes[1].canvas.clientHeight")
    assert not np.array_equal(pixels(page), dim)
    find(page, "#frames option:nth-child(2)").click()
    wait(page, "state.picture.title.startsWith('Early')")


def test_stretching_gives_the_first_frames_more_room(page):
    def early_share():
        steps = find(page, "#chart path").get_attribute("d").replace("h0", "")[1:].split("L")
        across = [float(step.split()[0]) for step in steps]
        return (across[3] - across[0]) / (across[-1] - across[0])

    before = early_share()
    find(page, "#stretch").click()
    assert early_share() > 2 * before
