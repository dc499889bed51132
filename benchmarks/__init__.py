"""The project's own benchmarks: peers, soaks and fault rounds. They run from a checkout, and are not in the wheel."""
