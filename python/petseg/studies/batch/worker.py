"""The program of a local worker."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread


def main() -> None:
    # Ctrl-C reaches the whole group of processes, and the parent deals with it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not get among the outcomes.
    outcomes = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from petseg.studies.batch import jobs

    waiting: SimpleQueue[tuple[jobs.Job, int]] = SimpleQueue()

    def listen() -> None:
        """End with the parent, also in the middle of a job."""
        try:
            with suppress(EOFError):
                while True:
                    waiting.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    Thread(target=listen, daemon=True).start()
    while True:
        pickle.dump(jobs.run(*waiting.get()), outcomes)
        outcomes.flush()


if __name__ == "__main__":
    main()
