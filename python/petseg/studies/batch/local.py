"""Running jobs in processes on this machine.

The workers are plain subprocesses: a pool of the standard library fails all its jobs when one worker dies, and needs
a `__main__` guard in the user's script.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from petseg._base import resources, runtime
from petseg._core import PetsegError
from petseg.studies.batch.jobs import Job, JobReport


class Machine:
    """As many workers as the CPUs allow, each started on a job when the job's predicted memory is free."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._workers: list[_Worker] = []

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
        self._workers = [_Worker() for _ in range(count)]
        idle, running = list(self._workers), dict[Future[JobReport | None], tuple[Job, _Worker]]()
        listeners = ThreadPoolExecutor(count)
        try:
            while waiting or running:
                used = sum(job.memory for job, _ in running.values())
                if waiting and idle and (not running or used + waiting[0].memory <= memory):
                    job, worker = waiting.popleft(), idle.pop()
                    together = min(count, 1 + len(running) + len(waiting), max(memory // max(job.memory, 1), 1))
                    worker.send(job, max(cpus // together, 1))
                    running[listeners.submit(worker.receive)] = job, worker
                    continue
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    job, worker = running.pop(future)
                    idle.append(worker)
                    yield job, future.result()
        finally:
            listeners.shutdown(wait=False)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


def size(jobs: Sequence[Job], cpus: int, memory: int, most: int | None) -> int:
    """How many workers to have: no more than there are CPUs, unless asked, or than jobs that fit in memory together."""
    fitting, needs = 0, sorted(job.memory for job in jobs)
    while fitting < len(needs) and (memory := memory - needs[fitting]) >= 0:
        fitting += 1
    return max(min(most or cpus, fitting), 1)


class _Worker:
    """A process that takes pickled jobs on its input. It is started when first needed, and again after dying."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def send(self, job: Job, threads: int) -> None:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            # It imports what this process did. NumPy's own threads would only crowd the other workers.
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
            command = [sys.executable, "-P", "-m", "petseg.studies.batch.worker"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert self._process.stdin
        with suppress(OSError):  # `receive` finds it dead
            pickle.dump((job, threads), self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> JobReport | None:
        """None if it died."""
        process = self._process
        assert process and process.stdout
        try:
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            process.kill()
            process.wait()
            return None

    def stop(self) -> None:
        if process := self._process:
            with suppress(OSError), process:
                process.kill()
