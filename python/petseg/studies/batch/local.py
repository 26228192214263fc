"""Running jobs in processes on this machine.

Each worker is a loky pool of one process, since a pool fails all its jobs when one of its processes dies.
"""

import os
import signal
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from threading import Thread
from typing import Any

from petseg._base import resources, runtime
from petseg._core import PetsegError
from petseg.studies.batch.jobs import Job, JobReport, run


class Machine:
    """As many workers as the CPUs allow, each started on a job when the job's predicted memory is free."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._workers: list[Any] = []

    def run(self, jobs: Sequence[Job], threads: int | None) -> Generator[JobReport, None, None]:
        """The outcomes as they come. A job whose worker dies is tried once more, alone, in case memory ran out."""
        cpus, memory = threads or runtime.thread_count(), resources.free_memory() * 9 // 10
        died = []
        for job, outcome in self._run(jobs, size(jobs, cpus, memory, self._most), cpus, memory):
            if outcome:
                yield outcome
            else:
                died.append(job)
        self.close()
        for job, outcome in self._run(died, 1, cpus, memory):
            problem = f"Its worker was killed twice. It may need more than the {memory / 2**30:.1f} GiB that are free."
            yield outcome or job.failure(PetsegError(problem))

    def _run(
        self, jobs: Sequence[Job], count: int, cpus: int, memory: int
    ) -> Generator[tuple[Job, JobReport | None], None, None]:
        # The largest first, so that none is left to run alone at the end.
        waiting = deque(sorted(jobs, key=lambda job: -job.memory))
        idle: list[Any] = []
        running: dict[Future[JobReport], tuple[Job, Any]] = {}
        while waiting or running:
            used = sum(job.memory for job, _ in running.values())
            if waiting and len(running) < count and (not running or used + waiting[0].memory <= memory):
                job = waiting.popleft()
                together = min(count, 1 + len(running) + len(waiting), max(memory // max(job.memory, 1), 1))
                threads = max(cpus // together, 1)
                worker = idle.pop() if idle else self._start(threads)
                running[worker.submit(run, job, threads)] = job, worker
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                if future.exception():  # a job raises nothing, so its worker has died
                    yield job, None
                else:
                    idle.append(worker)
                    yield job, future.result()

    def _start(self, threads: int) -> Any:
        from loky import ProcessPoolExecutor

        # NumPy's own threads would only crowd the other workers.
        limits = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        self._workers.append(ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=limits))
        return self._workers[-1]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().shutdown(kill_workers=True)


def size(jobs: Sequence[Job], cpus: int, memory: int, most: int | None) -> int:
    """How many workers to have: no more than there are CPUs, unless asked, or than jobs that fit in memory together."""
    fitting, needs = 0, sorted(job.memory for job in jobs)
    while fitting < len(needs) and (memory := memory - needs[fitting]) >= 0:
        fitting += 1
    return max(min(most or cpus, fitting), 1)


def _serve(parent: int) -> None:
    """Make a worker leave Ctrl-C to its parent, and end with it even in the middle of a job."""
    import psutil

    def follow() -> None:
        with suppress(psutil.Error):
            owner = psutil.Process(parent)
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=follow, daemon=True).start()
