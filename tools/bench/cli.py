"""`edgesort bench`."""

from edge.cli import LazyGroup

bench = LazyGroup(
    "bench",
    table={
        "line": (f"{__package__}.line:line", "The top belt speed and item rate of your line, and what limits them.")
    },
    help="Measure speed on this machine.",
)
