"""The RDMs that one file holds, with their labels, in the order of the images."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from ._errors import InputError, first_few
from ._image_sets import canonical
from ._pixels import IMAGE_SUFFIXES
from ._rdm_arrays import condense, possible_conditions, reorder, stack_of
from ._variables import UNNAMED, read_variables


class Stack(NamedTuple):
    """The RDMs of one variable, not yet checked."""

    name: str
    values: np.ndarray
    subjects: list[str] | None
    path: Path
    order: list[int] | None

    @property
    def where(self) -> str:
        return f"{self.path}, {self.name!r}"

    def rdms(self) -> np.ndarray:
        labels = self.subjects or [str(number + 1) for number in range(len(self.values))]
        rdms = condense(self.values, [f"{self.where}, subject {label}" for label in labels])
        return rdms if self.order is None else reorder(rdms, self.order)


@dataclass
class RdmFile:
    """What was found in one file."""

    conditions: Sequence[str]
    by_name: bool
    simulated: bool
    stacks: list[Stack] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read_rdm_file(path: Path, conditions: Sequence[str] | None, subject_axis: str | None) -> RdmFile:
    """Every variable whose shape fits the conditions; without conditions, the file's own are used."""
    variables = read_variables(path)
    labels, subjects = (_labels(path, variables, name) for name in ("conditions", "subjects"))
    simulated = bool(np.any(variables.pop("simulated", False)))
    arrays = list(_arrays(path, variables))
    if conditions is None:
        conditions = labels or _numbered_conditions(path, [array for _, _, array in arrays])
    if labels == [str(number + 1) for number in range(len(conditions))] and not set(labels) & set(conditions):
        labels = None  # mere row numbers
    order = None if labels is None else _join(path, labels, conditions)

    found = RdmFile(conditions, labels is not None, simulated)
    for name, subject, array in arrays:
        values = stack_of(array, len(conditions), subject_axis, f"{path}, {name!r}")
        if values is None:
            found.skipped.append(f"{name} {array.shape}")
            continue
        named = [subject] if subject else subjects
        if named and len(named) != len(values):
            raise InputError(f"{path}, {name!r}: {len(values)} RDMs, but {len(named)} subjects are named")
        found.stacks.append(Stack(name, values, named, path, order))
    return found


def _arrays(path: Path, variables: dict[str, Any]) -> Iterator[tuple[str, str | None, np.ndarray]]:
    """Name, subject (where the variable itself gives one) and values of each candidate."""
    for name, value in variables.items():
        if isinstance(value, dict) and {"RDM", "name"} <= value.keys():
            yield from _toolbox_struct(value)
        elif isinstance(value, dict):
            yield from _arrays(path, dict(sorted(value.items())))
        else:
            region = path.stem if name == UNNAMED else name
            yield canonical(region.removesuffix("_RDMs") or region), None, _as_array(value)


def _as_array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:  # a ragged cell array
        return np.asarray(None)


def _toolbox_struct(struct: dict[str, Any]) -> Iterator[tuple[str, str | None, np.ndarray]]:
    """The MATLAB RSA toolbox names an RDM `region | subject | session`."""
    for title, rdm in zip(_flatten(struct["name"]), _flatten(struct["RDM"]), strict=True):
        region, *rest = (canonical(part.strip()) for part in str(title).split("|"))
        yield region, rest[0] if rest else None, _as_array(rdm)


def _flatten(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flatten(item)] if isinstance(value, list) else [value]


def _labels(path: Path, variables: dict[str, Any], name: str) -> list[str] | None:
    if name not in variables:
        return None
    values = _as_array(variables.pop(name)).ravel()
    if values.dtype.kind in "iuf":
        return [f"{number:.15g}" for number in values]
    if values.dtype.kind not in "SU":
        advice = f"cellstr({name})" if path.suffix.lower() == ".mat" else f"np.array({name}, dtype=str)"
        raise InputError(f"{path}: {name!r} is stored as objects, which are never loaded; save it as {advice}")
    text = np.strings.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values
    return [canonical(label.strip()) for label in text.tolist()]


def _numbered_conditions(path: Path, arrays: list[np.ndarray]) -> list[str]:
    counts = {n for array in arrays for n in possible_conditions(array.squeeze().shape)}
    if len(counts) != 1:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise InputError(f"{path}: cannot tell the number of conditions from the shapes {shapes}; give `conditions`")
    return [str(number + 1) for number in range(counts.pop())]


def _join(path: Path, labels: list[str], conditions: Sequence[str]) -> list[int]:
    """For each condition, the position of its label. A label may add a file's extension, or leave out its folder."""
    by_name: dict[str, list[str]] = {}
    for condition in conditions:
        by_name.setdefault(PurePosixPath(condition).name, []).append(condition)
    by_name |= {condition: [condition] for condition in conditions}

    def matches(label: str) -> list[str]:
        file = PurePosixPath(label.replace("\\", "/"))
        file = file.with_suffix("") if file.suffix.lower() in IMAGE_SUFFIXES else file
        return by_name.get(label) or by_name.get(str(file)) or by_name.get(file.name, [])

    matched = [matches(label) for label in labels]
    uses = Counter(condition for found in matched for condition in found)
    problems = {
        "labels that match no image": [label for label, found in zip(labels, matched, strict=True) if not found],
        "labels that match several": [label for label, found in zip(labels, matched, strict=True) if found[1:]],
        "images without a label": [condition for condition in conditions if not uses[condition]],
        "images labelled twice": [condition for condition in conditions if uses[condition] > 1],
    }
    if causes := [f"{problem}: {first_few(names)}" for problem, names in problems.items() if names]:
        raise InputError(
            f"{path}: its {len(labels)} condition labels do not match the images' {len(conditions)}; "
            + "; ".join(causes)
        )
    position = {found[0]: at for at, found in enumerate(matched)}
    return [position[condition] for condition in conditions]
