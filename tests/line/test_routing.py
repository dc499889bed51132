from edge.capture.frame import CameraError, Frame
from tests.line.rig import loaded, sort, write_frames, write_line


class Blinking:
    """Loses a few frames."""

    def __init__(self, camera):
        self.shape, self.period_s, self._camera = camera.shape, camera.period_s, camera

    def frames(self, origin_s):
        for index, frame in enumerate(self._camera.frames(origin_s)):
            yield Frame.of(frame.capture_s, CameraError("lost")) if 20 <= index < 32 else frame


def test_an_ejector_that_is_not_called_reject_blows_short_gaps_clear():
    def run(name):
        return sort([Blinking(loaded(1)[1])], ejector={"name": name, "takes": ["skin_damaged", "broken"]})

    named, plain = run("reject"), run("broken")
    assert plain.stats["unseen_mm"] > 0 == plain.uninspected_mm
    assert len(plain.pulses) == len(named.pulses) >= 16


def test_a_line_that_does_not_say_where_rejects_go_is_refused_at_the_start(edgesort, tmp_path):
    tables = {"camera": {"source": "frames"}, "ejector": {"name": "broken", "takes": ["broken"]}}
    write_frames(tmp_path / "frames", [loaded(0.1)[0].picture(0, 540)])
    result = edgesort("run", write_line(tmp_path, **tables), "--fast")
    assert (result.exit_code, "product.reject: missing" in result.output) == (1, True)


def test_each_item_has_its_reason_and_product():
    rule = {"name": "small", "below": {"length_mm": 16}, "ejector": "none"}
    items = sort([loaded(1)[1]], rule=[rule]).items
    assert {item["product"] for item in items} == {"demo"}
    assert {(item["label"] == "intact", item["reason"], item["ejector"]) for item in items if not item["unsure"]} == {
        (True, "rule", None),
        (True, "label", None),
        (False, "label", "reject"),
    }
