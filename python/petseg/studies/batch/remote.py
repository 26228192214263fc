"""Running jobs on Dask distributed."""

from collections.abc import Generator, Sequence

from petseg._base.extras import require
from petseg._core import PetsegError
from petseg.studies.batch import jobs
from petseg.studies.batch.jobs import Job, JobReport


class Cluster:
    """A scheduler's workers, which must have petseg and see the scans and the output under the same paths."""

    def __init__(self, address: str) -> None:
        distributed = require("distributed", "cluster")
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PetsegError(
                f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` prints."
            ) from None

    def run(self, waiting: Sequence[Job], threads: int | None) -> Generator[JobReport, None, None]:
        """The outcomes as they come. The scheduler gives a dead worker's job to another, a few times."""
        from distributed import as_completed

        futures = {self._client.submit(jobs.run, job, threads, pure=False, priority=job.memory): job for job in waiting}
        for future in as_completed(futures, loop=self._client.loop):
            job = futures.pop(future)
            try:
                outcome = future.result()
            except Exception as error:
                outcome = job.failure(error)
            # Or the scan would be done again if the worker that holds its outcome died.
            future.release()
            yield outcome

    def close(self) -> None:
        self._client.close()
