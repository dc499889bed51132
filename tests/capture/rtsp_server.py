"""A camera on loopback that wants the login given as arguments. Prints its port."""

import sys

import gi

gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init([])
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[3])
film = GstRtspServer.RTSPMediaFactory()
film.set_launch(
    "videotestsrc is-live=true pattern=red ! video/x-raw,format=I420,width=160,height=120 "
    "! jpegenc ! rtpjpegpay name=pay0"
)
permissions, token, auth = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
for right in ("access", "construct"):
    permissions.add_permission_for_role("viewer", f"media.factory.{right}", True)
film.set_permissions(permissions)
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic(*sys.argv[1:3]), token)
server.set_auth(auth)
server.get_mount_points().add_factory("/belt", film)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
