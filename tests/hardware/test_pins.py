import inspect
import subprocess
import sys
import time
from enum import Enum

import pytest

from edge.errors import EdgesortError
from edge.hardware.pins import check_pins, open_input, open_output
from tests.hardware.wires import FAKE_GPIOD, wait_for


@pytest.mark.parametrize(("active_low", "levels"), [(False, [0, 1, 0]), (True, [1, 0, 1])])
def test_an_output_never_blips_and_is_off_once_closed(wires, active_low, levels):
    with open_output("gpiod", "GPIO17", active_low=active_low) as valve:
        assert not valve.value
        valve.on()
    with open_output("gpiod", "GPIO17", active_low=active_low):
        pass
    assert wires.levels("GPIO17") == levels


@pytest.mark.parametrize(
    ("board", "name", "line"),
    [
        *((None, name, "GPIO17") for name in ["gpio17", "BCM17", "BOARD11", "gpiochip0:17", "pinctrl-rp1:GPIO17"]),
        *((None, name, "EXP3") for name in ["1-0020:3", "/dev/gpiochip1:3", "EXP3"]),
        *(("orin-nano", name, "PAC.06") for name in ["BOARD7", "BCM4", "PAC.06"]),
        ("agx-orin", "BOARD7", "PQ.06"),
        ("agx-orin", "BOARD29", "PAA.01"),
    ],
)
def test_names_reach_their_lines(wires, board, name, line):
    if board:
        wires.become(board)
    open_output("gpiod", name).close()
    assert [changed for _, changed, _ in wires.changes()] == [line]


@pytest.mark.parametrize(
    ("board", "name", "fix"),
    [
        (None, "17", "write BOARD17, BCM17"),
        (None, "BOARD6", "BOARDn takes 3, 5, 7"),
        (None, "GPIO40", "not a GPIO on the header"),
        (None, "gpiochip7:1", r"gpiochip1 \(1-0020\)"),
        (None, "1-0020:16", "no such line"),
        (None, "1-0020:", "no such line"),
        (None, "valve", "no such line"),
        ("orin-nano", "GPIO12", "write BOARDn"),
    ],
)
def test_a_bad_name_is_refused_with_a_fix(wires, board, name, fix):
    if board:
        wires.become(board)
    with pytest.raises(EdgesortError, match=f"pin {name}: .*{fix}"):
        open_output("gpiod", name)


def test_two_spellings_of_one_line_are_refused_untouched(wires):
    with pytest.raises(EdgesortError, match="c: pin BOARD11 is the same as GPIO17 at a"):
        check_pins("gpiod", [("a", "GPIO17"), ("b", "GPIO18"), ("c", "BOARD11")])
    assert not wires.changes()


def test_a_busy_line_names_its_user_and_is_left_alone(wires):
    with open_output("gpiod", "GPIO5") as first:
        first.on()
        with pytest.raises(EdgesortError, match="in use by edgesort"):
            open_output("gpiod", "BOARD29")
        assert wires.levels("GPIO5") == [0, 1]


def test_no_chip_is_no_reason_to_use_mock_pins(wires, monkeypatch):
    monkeypatch.setenv("FAKE_GPIOD_BOARD", "none")
    with pytest.raises(EdgesortError, match="no GPIO chip"):
        open_output("gpiod", "GPIO5")


@pytest.mark.parametrize("driver", ["gpiod", "mock"])
def test_a_button_to_ground_is_heard_once_a_press(wires, driver):
    heard = []
    with open_input(driver, "GPIO6") as button:
        button.when_activated = lambda: heard.append("down")
        button.when_deactivated = lambda: heard.append("up")
        assert not button.is_active
        for level in (0, 1, 0, 1):
            if driver == "mock":
                button.pin.state = level
            else:
                wires.drive([(time.monotonic(), "GPIO6", level)])
        wait_for(lambda: len(heard) == 4)
    assert heard == ["down", "up", "down", "up"]


def test_a_child_process_gets_the_board_and_loads_nothing_heavy(wires):
    code = (
        "import os, sys, edge.hardware.pulse_process; from edge.hardware.pins import open_output;"
        "(valve := open_output('gpiod', 'GPIO4')).on(); os._exit(len({'numpy', 'pydantic', 'cv2'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert wires.levels("GPIO4") == [0, 1]


def test_the_fake_offers_nothing_that_the_real_gpiod_lacks(request):
    import gpiod as real

    request.getfixturevalue("wires")
    import gpiod as fake

    assert fake.__file__.startswith(str(FAKE_GPIOD)) and not real.__file__.startswith(str(FAKE_GPIOD))

    def compare(ours, theirs):
        if inspect.isfunction(ours):
            shapes = [[(p.name, p.default) for p in inspect.signature(f).parameters.values()] for f in (ours, theirs)]
            assert shapes[0] == shapes[1]
        elif issubclass(ours, Enum):
            assert list(ours.__members__) == list(theirs.__members__)
        elif fields := getattr(ours, "__dataclass_fields__", None):
            for name, field in fields.items():
                assert str(field.default) == str(theirs.__dataclass_fields__[name].default)
        else:
            for name in (name for name in vars(ours) if not name.startswith("_")):
                compare(getattr(ours, name), getattr(theirs, name))

    offered = [
        (each, getattr(theirs, name))
        for ours, theirs in ((fake, real), (fake.line, real.line))
        for name, each in vars(ours).items()
        if not name.startswith("_") and getattr(each, "__module__", None) == ours.__name__
    ]
    assert len(offered) == 11
    for pair in [*offered, (fake.EdgeEvent.Type, real.EdgeEvent.Type)]:
        compare(*pair)
