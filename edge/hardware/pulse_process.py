"""The process that switches the pins. It is small so that it wakes on time, and it fails with everything off.

It reads the wiring, claims the pins and answers whether it has real-time priority. Then it reads the clock's
origin, and answers each `Orders` with a `PulseReport`. None ends it. It speaks only when spoken to, so that a
stopped parent can never block it.
"""

import contextlib
import gc
import os
import select
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from ..clock import Clock
from ..errors import EdgesortError
from .switchboard import Switchboard, pulses_csv

PRIORITY = 50
SPIN_S = 0.0003  # wake this early, plan and spin: waking an idle core takes most of that
SUSPECT_S = 0.04  # of silence, after which a parent that has been stopped is told from one that is only busy
QUIET_S = 0.5  # of silence, after which even a busy parent is given up on


def serve(link: Connection, board: Switchboard, clock: Clock) -> None:
    heard_s, parent, stalled = clock.now_s(), os.getppid(), False
    while True:
        now_s = clock.now_s()
        if now_s - heard_s > SUSPECT_S and not link.poll() and (now_s - heard_s > QUIET_S or _stopped(parent)):
            board.make_safe()
            stalled = link.poll(None)
        due_s = board.next_s()
        wait_s = due_s - clock.now_s() - SPIN_S
        # Reading orders takes a while, so not just before an edge, unless edges come so thick that it must.
        listen = wait_s > SPIN_S or now_s - heard_s > SUSPECT_S / 2
        if select.select([link] if listen else [], [], [], min(max(0, wait_s), SUSPECT_S / 4))[0]:
            if (orders := link.recv()) is None:
                return
            board.obey(orders._replace(ready=False) if stalled else orders)
            link.send(board.report()._replace(stalled=stalled))
            heard_s, stalled = clock.now_s(), False
        elif due_s - clock.now_s() <= SPIN_S:
            board.advance(due_s)


def _stopped(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] in (b"T", b"t")


def _take_priority() -> bool:
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    except PermissionError:
        return False
    return True


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    link, clock, failure = Connection(int(sys.argv[1])), Clock(), ""
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has gone
        wiring, log_path, will = link.recv()
        try:
            board = Switchboard(wiring, clock.now_s)
        except (EdgesortError, OSError) as error:
            link.send(EdgesortError(str(error)))
            return
        try:
            gc.freeze()  # keeps collections short
            link.send(_take_priority())
            clock.origin_s = link.recv()
            serve(link, board, clock)
        except ConnectionError:
            pass
        except (EdgesortError, OSError) as error:
            failure = str(error)
        finally:
            board.close()
            report = board.report()._replace(failure=failure)
            try:
                if failure:
                    link.recv()  # the orders that this report answers
                link.send(report)
            except (EOFError, ConnectionError):
                if will:
                    will.carry_out()
                if log_path:
                    with log_path.open("a") as log:
                        log.write(pulses_csv(report.pulses))


if __name__ == "__main__":
    main()
