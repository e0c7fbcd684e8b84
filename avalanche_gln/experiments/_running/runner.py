"""Getting the runs of some rows: from the folder where they are kept, or else by training."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from numba.core import event
from tqdm.auto import tqdm

from avalanche_gln.experiments._context import Context
from avalanche_gln.experiments._measurements import Run
from avalanche_gln.experiments._running import executors, job, plan
from avalanche_gln.experiments._running.data import Recipe
from avalanche_gln.experiments._running.store import Store


@dataclass(frozen=True)
class Stream:
    """A built benchmark, with its digest and the recipe from which a worker gets it."""

    recipe: Recipe
    context: Context
    data: str

    @classmethod
    def of(cls, recipe: Recipe, progress: bool) -> "Stream":
        """Build it."""
        context, data = recipe.build(progress)
        if getattr(context.benchmark, "backbone_bytes", 0) or context.input_kind == "embeddings":
            # Embeddings travel with the job, so that no worker needs the backbone.
            recipe = Recipe(context.benchmark, recipe.title)
        return cls(recipe, context, data)


@dataclass(frozen=True)
class Task:
    """One row with one seed, on that seed's stream."""

    row: plan.Row
    seed: int
    stream: Stream


@dataclass(frozen=True)
class Runner:
    """Where and how tasks run. The attributes are the arguments of ``compare``."""

    device: str
    threads: int
    evaluate: str
    store: Store | None
    jobs: int
    scheduler: str | None
    progress: bool

    def try_out(self, tasks: Iterable[Task]) -> None:
        """Refuse a row that fails on a few samples, unless its runs are kept already."""
        pending = {task.row.result.label: task for task in tasks if not self.kept(task)}
        with tqdm(bar_format="{desc}", leave=False, disable=not (self.progress and pending)) as bar:
            for label, task in pending.items():
                bar.set_description_str(f"Trying {label}")
                with event.install_listener("numba:compile", _CompileNotice(bar, label)):
                    plan.try_out(
                        label, self._job(task), task.stream.context, self.scheduler is not None
                    )

    def run(self, tasks: Sequence[Task], title: str) -> list[Run]:
        """Each task's run, in their order."""
        keys = [self._job(task).key for task in tasks]
        distinct = dict(zip(keys, tasks, strict=True))
        done = {key: run for key, task in distinct.items() if (run := self.kept(task))}
        todo = [task for key, task in distinct.items() if key not in done]
        with ExitStack() as stack:
            runs = stack.enter_context(closing(self._execute(todo, stack)))
            counts: dict[str, Any] = {"total": len(distinct), "initial": len(done)}
            bar = stack.enter_context(
                tqdm(desc=title, unit="run", disable=not self.progress, **counts)
            )
            for run in runs:
                if self.store:
                    self.store.save(run)
                done[run.key] = run
                bar.update()
        return [done[key] for key in keys]

    def kept(self, task: Task) -> Run | None:
        """The task's run, if the folder has it."""
        return self.store.load(self._job(task).key) if self.store else None

    def _job(self, task: Task) -> job.Job:
        row, stream = task.row, task.stream
        method = row.source, row.result.params, row.code
        data = stream.recipe, stream.context.scenario, stream.data
        how = self.device, self.threads, self.evaluate
        return job.Job(*method, *data, task.seed, *how, job.versions())

    def _execute(self, tasks: list[Task], stack: ExitStack) -> Generator[Run, None, None]:
        jobs = list(map(self._job, tasks))
        if self.scheduler is not None and jobs:
            return executors.on_cluster(
                jobs, stack.enter_context(executors.connected(self.scheduler))
            )
        if self.jobs > 1:
            return executors.on_processes(jobs, self.jobs)
        return self._in_this_process(tasks)

    def _in_this_process(self, tasks: list[Task]) -> Generator[Run, None, None]:
        # None shows the bar on a terminal only; in a log its redrawing would be noise.
        style: dict[str, Any] = {"leave": False, "disable": None if self.progress else True}
        for task in tasks:
            title, context = f"{task.row.result.label}, seed {task.seed}", task.stream.context
            with tqdm(desc=title, total=context.n_experiences, unit="experience", **style) as bar:
                run = job.execute(self._job(task), context, bar.update)
            yield run


class _CompileNotice(event.Listener):
    """Explains the wait when Numba does not find a kernel in its cache."""

    def __init__(self, bar: Any, label: str) -> None:
        self._bar, self._text = bar, f"Trying {label} (the first use compiles its kernels)"

    def on_start(self, _: Any) -> None:
        self._bar.set_description_str(self._text)

    def on_end(self, _: Any) -> None:
        pass
