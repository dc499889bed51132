from tests.mqtt.rig import brisk, broker, heard, stack  # noqa: F401
from tests.web.browser import browser, visit  # noqa: F401
from tests.web.line_rig import live_line  # noqa: F401
from tests.web.rig import open_station, packs, running_line  # noqa: F401
