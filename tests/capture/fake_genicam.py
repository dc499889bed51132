"""Aravis's fake GigE camera, on the loopback interface of a network that has no other."""

import ctypes
import socket
import subprocess

import gi

gi.require_version("Aravis", "0.8")
from gi.repository import Aravis  # noqa: E402

ADDRESS = "127.0.0.1"
# The fake sends whatever format its description offers.
MORE_FORMATS = {"BayerRG12": 0x01100011, "Mono12": 0x01100005, "BayerRG12p": 0x010C0059}
EXPOSURE_US, TRIGGER_MODE, TRIGGER_SOURCE, TRIGGER_NOW = 0x120, 0x300, 0x304, 0x30C  # its registers

# Python's bindings can't write into a buffer.
LIBRARY, POINTER = ctypes.CDLL("libaravis-0.8.so.0"), ctypes.c_void_p
FILL = ctypes.CFUNCTYPE(None, POINTER, POINTER, ctypes.c_uint32, ctypes.c_uint32, ctypes.c_uint32)
LIBRARY.arv_buffer_get_data.restype, LIBRARY.arv_buffer_get_data.argtypes = POINTER, [POINTER, POINTER]
LIBRARY.arv_fake_camera_set_fill_pattern.argtypes = [POINTER, FILL, POINTER]


def is_up(interface):
    return subprocess.check_output(["ip", "link", "show", "dev", interface, "up"])


class Fake:
    """Its registers can be read and written while another program has the camera."""

    def __init__(self, folder):
        assert {name for _, name in socket.if_nameindex() if is_up(name)} == {"lo"}, "run it through test_genicam.py"
        entries = "".join(f'<EnumEntry Name="{k}"><Value>{v}</Value></EnumEntry>' for k, v in MORE_FORMATS.items())
        description = Aravis.FakeCamera.new("plain").get_genicam_xml()[0]
        self._path, first = folder / "camera.xml", '<EnumEntry Name="Mono16"'
        self._path.write_text(description.replace(first, entries + first))
        self.plug_in()

    def plug_in(self):
        self._server = Aravis.GvFakeCamera.new_full(ADDRESS, "GV01", str(self._path))
        assert self._server.is_running()
        self.registers = self._server.get_fake_camera()

    def show(self, next_picture):
        """Send what this returns, which must have the camera's size and format."""

        def fill(buffer, *_):
            data = next_picture().tobytes()[: self.registers.get_payload()]
            ctypes.memmove(LIBRARY.arv_buffer_get_data(buffer, None), data, len(data))

        self._fill = FILL(fill)
        LIBRARY.arv_fake_camera_set_fill_pattern(hash(self.registers), self._fill, None)

    def unplug(self):
        self._server = self.registers = None
