"""A folder of finished steps, from which a ladder resumes."""

from dataclasses import asdict, replace
from pathlib import Path

from mbnma.api import Fit
from mbnma.api.loading import load_fits
from mbnma.api.saving import save_fits
from mbnma.data import Network
from mbnma.errors import MbnmaError
from mbnma.results.storage import design_record, installed_versions
from mbnma.results.storage_file import Location, as_path, damage_reported, digest, replacing
from mbnma.results.storage_tables import network_record
from mbnma.workflow.ladder.running import Job, Outcome


class Folder:
    """Each step is a saved fit, whose name is a digest of everything that could change its draws."""

    def __init__(self, path: Location, network: Network) -> None:
        self.path = as_path(path)
        self._data = digest(network_record(network) | {"notes": None})
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MbnmaError(f"Cannot use {path} as a ladder's folder: {error.strerror}.") from error

    def seed(self, fresh: int) -> int:
        """Return the seed of the ladders here that were given none, which is `fresh` for the first."""
        file = self.path / "ladder-seed.txt"
        if not file.exists():
            with replacing(file) as temporary:
                temporary.write_text(f"{fresh}\n")
        with damage_reported(file):
            return int(file.read_text())

    def resumed(self, job: Job) -> Job:
        """Return the job with its earlier outcome, if that is here and whole."""
        file = self._file(job)
        try:
            (saved,), record = load_fits(file)
        except MbnmaError:
            return job
        if (step := record.get("step", {})).get("file") != file.name:
            return job
        fit = Fit(job.model, saved.draws, saved.known_scores)
        return replace(
            job, outcome=Outcome(job.model.formula, fit, step["seconds"], tuple(step["notes"]), step["dic"])
        )

    def keep(self, job: Job, outcome: Outcome) -> None:
        if outcome.fit is not None:
            file = self._file(job)
            step = {"file": file.name, "seconds": outcome.seconds, "notes": outcome.notes, "dic": outcome.dic}
            save_fits(file, [outcome.fit], {"step": step}, log_likelihood=False)

    def _file(self, job: Job) -> Path:
        model = design_record(job.model.design, job.model.given_priors)
        settings = asdict(job.settings) | {"cores": None, "to_beat": job.to_beat}
        return self.path / f"step-{digest([self._data, model, settings, installed_versions()])[:24]}.nc"
