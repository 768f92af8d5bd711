"""Runs the searches that are not stored yet. Each ends as a work unit, and keeps a checkpoint until then."""

import itertools
import math
from collections.abc import Iterator

import jax
import numpy as np

from ventrax import engine, io, models
from ventrax.engine._blocks import map_blocks, on_cpu, spans

from .._memory import free_memory, gibibytes, memory_budget, require_disk
from .._process import return_large_blocks
from .._progress import say, task
from .._work import Arrays, is_mine
from ._plan import Job, Plan

# Measured with VGG to pool4: a search's activations and memory, and its Gram matrices.
BYTES_A_PIXEL, BYTES_A_REGION = 7000, 8 * 2**20


def make(plan: Plan, shard: tuple[int, int] | None) -> None:
    config = plan.config
    distinct = {plan.unit(job).key: job for job in plan.jobs}.values()
    jobs = [job for at, job in enumerate(distinct) if is_mine(at, shard) and not plan.unit(job).load()]
    if not jobs:
        return
    values = [math.prod(plan.photographs[job.image].shape) for job in jobs]
    require_disk(config.work_folder, 2 * sum(values))
    need = BYTES_A_PIXEL * max(values) // 3 + BYTES_A_REGION * max(job.grid for job in jobs) ** 2
    if on_cpu() and need > (free := free_memory()):
        raise io.InputError(f"a synth needs about {gibibytes(need)} of memory, and {gibibytes(free)} is free")
    if need > 2**30:
        return_large_blocks()
    deepest = max((job.layer for job in jobs), key=plan.depth.__getitem__)
    _, net = models.load_texture_model(plan.model, deepest, precision=config.precision)

    def run(batch: list[Job]) -> None:
        def watch(at: int, search: engine.Search) -> None:
            plan.unit(batch[at], "checkpoint").save(_flattened(search))
            advance(0)

        state = [_restored(plan.unit(job, "checkpoint").load()) for job in batch]
        for job, search in zip(batch, state, strict=True):
            if search:
                say(f"{job.file} goes on from step {search.steps}")
        synths = engine.synthesize(
            models.Features(plan.matched[batch[0].layer]),
            net,
            np.stack([plan.pixels(job.image) for job in batch]),
            grid=batch[0].grid,
            samples=[[job.sample - 1] for job in batch],
            seed=config.seed,
            steps=[[config.steps - (search.steps if search else 0)] for search in state] if config.steps else None,
            state=state,
            optimizer=config.optimizer,
            precision=config.precision,
            watch=watch,
        )
        shared = {"marks": synths.marks, "batch": synths.batch, "device": jax.devices()[0].device_kind}
        for at, job in enumerate(batch):
            own = {name: getattr(synths, name)[at, 0] for name in ("images", "errors", "steps", "stop", "losses")}
            plan.unit(job).save(own | shared)
            plan.unit(job, "checkpoint").path.unlink(missing_ok=True)
        advance(len(batch))

    with task("synthesis", len(jobs), "images") as advance:
        for _ in map_blocks(run, _batches(plan, jobs), at_once=memory_budget(config.memory) // need):
            pass


def _batches(plan: Plan, jobs: list[Job]) -> Iterator[list[Job]]:
    """Jobs that share a compiled loop. The slowest go first, so that no core is left with a long one at the end."""

    def kind(job: Job) -> tuple[int, int, tuple[int, ...]]:
        return plan.depth[job.layer], job.grid, plan.photographs[job.image].shape

    for (_, _, shape), group in itertools.groupby(sorted(jobs, key=kind, reverse=True), kind):
        alike = list(group)
        yield from (alike[span] for span in spans(len(alike), engine.batch_size(shape, len(alike))))


def _flattened(search: engine.Search) -> Arrays:
    memory = {f"memory_{at:02}": leaf for at, leaf in enumerate(jax.tree.leaves(search.memory))}
    return search._replace(memory=None)._asdict() | memory


def _restored(arrays: Arrays | None) -> engine.Search | None:
    if arrays is None:
        return None
    memory = [arrays.pop(name) for name in sorted(arrays) if name.startswith("memory_")]
    return engine.Search(memory=memory, **arrays)
