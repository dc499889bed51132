"""What each signed command does to a unit."""

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2

from ..control import actions
from ..control.answer import Answer
from ..control.line_unit import LineUnit
from ..control.unit import Unit
from ..errors import EdgesortError
from ..images import size_within

Handlers = dict[type, Callable[[Any, Answer], None]]
SNAPSHOT_PX = 960


def handlers_for(unit: Unit) -> Handlers:
    handlers: Handlers = dict.fromkeys([actions.StartLot, actions.EndLot], partial(_lot, unit))
    if isinstance(unit, LineUnit):
        handlers |= dict.fromkeys([actions.RollOut, actions.SwitchPack, actions.RollBack], unit.change_pack)
        handlers |= dict.fromkeys([actions.Pause, actions.Resume], partial(_pause, unit))
        handlers |= {actions.SetMinScore: partial(_set_min_score, unit), actions.Snapshot: partial(_snapshot, unit)}
        handlers[actions.ChooseRecipe] = partial(_choose_recipe, unit)
    return handlers


def _lot(unit: Unit, action: actions.StartLot | actions.EndLot, answer: Answer) -> None:
    lot = unit.start_lot(action.name) if isinstance(action, actions.StartLot) else unit.end_lot(action.lot)
    ending = f"ended with {lot['items']} items" if lot["ended"] else "started"
    answer("done", f"lot {lot['name']!r} {ending}", lot=lot)


def _pause(unit: LineUnit, action: actions.Pause | actions.Resume, answer: Answer) -> None:
    (unit.pause if action.do == "pause" else unit.resume)()
    answer("done", f"{action.do}d")


def _set_min_score(unit: LineUnit, action: actions.SetMinScore, answer: Answer) -> None:
    answer("done", f"min_score is {action.min_score:g} for {unit.set_min_score(action.min_score, 'mqtt')}")


def _choose_recipe(unit: LineUnit, action: actions.ChooseRecipe, answer: Answer) -> None:
    answer("working", "loading")  # which may take longer than a sender waits for a first reply
    unit.choose_recipe(action.name, "mqtt")
    answer("done", f"sorting by {action.name!r}")


def _snapshot(unit: LineUnit, _: actions.Snapshot, answer: Answer) -> None:
    if (picture := unit.latest()[0]) is None:
        raise EdgesortError("the camera has given no picture yet")
    picture = cv2.resize(picture, size_within(picture, SNAPSHOT_PX), interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    answer("done", f"{picture.shape[1]}x{picture.shape[0]} pixels", jpeg=base64.b64encode(jpeg).decode())
