"""Training recipes."""

import os

# By default torch's threads spin while they wait, which makes training many times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
