"""Resampling in stored blocks of draws, so that a run can be resumed or shared between jobs."""

import functools
import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ventrax import engine, io

from ._config import parse_shard
from ._output import Output
from ._progress import task
from ._work import Arrays, Unit, is_mine, key_of

# Multiplications in one unit: some seconds on a CPU. Unit boundaries depend on the data's shape alone.
UNIT_WORK = 2**38
FEWEST_DRAWS, MOST_DRAWS = 2**10, 2**18


def permutation_study(
    rdms: ArrayLike,
    brain: ArrayLike,
    *,
    out: str | Path,
    n: int = 1_000_000,
    seed: int = 0,
    shard: str | tuple[int, int] | None = None,
    groups: Sequence[Any] | np.ndarray | None = None,
    keep_null: bool = False,
    method: str = "spearman",
    control: ArrayLike | None = None,
    precision: str = "exact",
    overwrite: bool = False,
    work: str | Path | None = None,
) -> engine.PermutationTest | None:
    """`engine.permutation_test` in stored blocks, with progress. The same call resumes, and a larger `n` builds on it.

    Args:
        out: The folder for `results.h5`, which holds the result's fields as arrays.
        shard: `"i/n"` or `(i, n)`: compute only that share of the blocks, and return `None`. A last call without it
            assembles the result.
        overwrite: Whether to replace a finished result of other data or settings.
        work: The folder for the blocks; by default `out/work`.
    """
    n = operator.index(n)
    options = {"seed": operator.index(seed), "keep_null": bool(keep_null), "method": method, "precision": precision}
    groups, control = (None if x is None else np.asarray(x) for x in (groups, control))
    data = {"rdms": np.asarray(rdms), "brain": np.asarray(brain), "control": control}
    folder = Path(work or Path(out, "work")).expanduser()
    if share := parse_shard(shard):
        stored_test(folder, n, share, groups=groups, **data, **options)
        return None

    settings = {"n": n, **options, "data": _data_digest(groups=groups, **data)[:16]}
    key = functools.partial(key_of, "permutations", settings)
    output = Output(out, "permutation study", settings, key, overwrite=overwrite, growing=["n"])
    if not output.is_current():
        with output.locked():
            if not output.is_current():
                test = engine.join_tests(stored_test(folder, n, None, groups=groups, **data, **options))
                with output.publishing() as store:
                    for name, values in test._asdict().items():
                        if values is not None:
                            store.array(name, values)
                return test
    return _as_test(io.read_results(output.store).arrays)


def stored_test(folder: Path, n: int, shard: tuple[int, int] | None, **arguments: Any) -> list[engine.PermutationTest]:
    """The blocks of `engine.permutation_test(n=n, **arguments)`."""
    rdms, brain = arguments["rdms"], arguments["brain"]
    whole = engine.is_exact(brain, n=n, control=arguments["control"])
    entries = max(np.prod(rdms.shape[:-2]), np.prod(brain.shape[:-2]))
    cost = entries * brain.shape[-1] * (np.prod(rdms.shape[-2:-1]) + 50)
    cost *= 1000 * np.prod(brain.shape[-2:-1]) if arguments["method"] == "tau_a" else 1
    blocks = _stored_draws(
        "permutations", engine.permutation_test, folder, n, n if whole else _size(cost), shard, arguments
    )
    return [_as_test(block) for block in blocks]


def stored_ceiling(folder: Path, n: int, **arguments: Any) -> engine.PermutedCeiling:
    """`engine.permuted_ceiling(n=n, **arguments)`."""
    size = _size(500 * arguments["brain"].size)
    blocks = _stored_draws("ceiling", engine.permuted_ceiling, folder, n, size, None, arguments)
    return engine.join_ceilings([engine.PermutedCeiling(**block) for block in blocks])


def _stored_draws(
    kind: str,
    resample: Callable[..., Any],
    folder: Path,
    n: int,
    size: int,
    shard: tuple[int, int] | None,
    arguments: dict[str, Any],
) -> list[Arrays]:
    content = _data_digest(**arguments)
    mine = [(start, min(size, n - start)) for at, start in enumerate(range(0, n, size)) if is_mine(at, shard)]
    blocks = []
    with task(kind, sum(count for _, count in mine), "draws") as advance:
        for start, count in mine:
            unit = Unit(folder, kind, content, start, count)
            blocks.append(unit.load() or unit.save(resample(n=count, start=start, **arguments)._asdict()))
            advance(count)
    return blocks


def _size(cost: float) -> int:
    return int(np.clip(2 ** np.floor(np.log2(UNIT_WORK / cost)), FEWEST_DRAWS, MOST_DRAWS))


def _data_digest(groups: Any = None, **arguments: Any) -> str:
    return io.digest(None if groups is None else np.unique(groups, return_inverse=True)[1], arguments)


def _as_test(arrays: Arrays) -> engine.PermutationTest:
    fields: dict[str, Any] = {"null": None, **arrays, "draws": int(arrays["draws"]), "exact": bool(arrays["exact"])}
    return engine.PermutationTest(**fields)
