"""Artificial objects after Op de Beeck et al. (2008): three global forms crossed with three kinds of local feature.

A shape is a signed distance function, drawn by marching rays towards it and shading by its normal.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

FEATURES = ("smooth", "spiky", "cubic")
# The joints of each form's body.
FORMS = {
    "column": [(0, -0.5, 0), (0, -0.17, 0), (0, 0.17, 0), (0, 0.5, 0)],
    "arch": [(-0.48, 0.26, 0), (-0.26, -0.2, 0), (0.26, -0.2, 0), (0.48, 0.26, 0)],
    "lump": [(-0.12, -0.1, 0.1), (0.12, -0.12, -0.1), (0.1, 0.12, 0.1), (-0.1, 0.12, -0.1)],
}
PARTS = 12
STEPS = 48


def artificial_objects(views: int = 10, size: int = 224, seed: int = 0) -> dict[str, np.ndarray]:
    """uint8 `[views, size, size, 3]` for each of nine categories, named `feature_form`, on mid-grey."""
    rng = np.random.default_rng(seed)
    turns = [_turn(angle, 0.25 * np.sin(2 * angle)) for angle in np.linspace(-1, 1, views)]
    objects = {}
    for feature, (form, joints) in itertools.product(FEATURES, FORMS.items()):
        roots, axes = _parts(np.array(joints), rng)
        radius = 0.27 if form == "lump" else 0.17
        shades = [_render(np.array(joints, np.float32), radius, roots, axes, turn, feature, size) for turn in turns]
        objects[f"{feature}_{form}"] = np.repeat(np.rint(255 * np.array(shades)).astype(np.uint8)[..., None], 3, -1)
    return objects


def _turn(yaw: float, roll: float) -> np.ndarray:
    def about(axis: int, angle: float) -> np.ndarray:
        cross = np.cross(np.eye(3), np.eye(3)[axis])
        return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross

    return (about(1, yaw + 0.2) @ about(0, 0.35) @ about(2, roll)).astype(np.float32)


def _parts(joints: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points along the body, and for each a direction out of it, spread by the golden angle."""
    along = np.linspace(0, len(joints) - 1.001, PARTS)
    segment = along.astype(int)
    tangents = joints[segment + 1] - joints[segment]
    roots = joints[segment] + (along - segment)[:, None] * tangents
    angles = 2.4 * np.arange(PARTS) + rng.uniform(0, 2 * np.pi)
    side = np.cross(tangents, (0.1, 0.2, 1))
    frame = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (side, np.cross(tangents, side))]
    outwards = np.cos(angles)[:, None] * frame[0] + np.sin(angles)[:, None] * frame[1]
    return roots.astype(np.float32), outwards.astype(np.float32)


def _length(vector: list[Array]) -> Array:
    return jnp.sqrt(sum(part**2 for part in vector) + 1e-12)


def _to_segment(point: list[Array], start: Array, direction: Array) -> tuple[Array, Array]:
    """The distance to a segment, and how far along it the nearest point lies."""
    offset = [part - start[axis] for axis, part in enumerate(point)]
    along = jnp.clip(sum(part * direction[axis] for axis, part in enumerate(offset)) / (direction**2).sum(), 0, 1)
    return _length([part - along * direction[axis] for axis, part in enumerate(offset)]), along


def _distance(point: list[Array], joints: Array, radius: Array, roots: Array, axes: Array, feature: str) -> Array:
    distance = jnp.stack([_to_segment(point, a, b - a)[0] for a, b in itertools.pairwise(joints)]).min(axis=0) - radius
    for root, axis in zip(roots, axes, strict=True):
        offset = [part - (root + (radius + 0.03) * axis)[at] for at, part in enumerate(point)]
        if feature == "smooth":
            knob = _length(offset) - 0.105
            blend = jnp.maximum(0.09 - jnp.abs(distance - knob), 0)
            distance = jnp.minimum(distance, knob) - blend**2 / 0.36
        elif feature == "spiky":
            away, along = _to_segment(point, root, (radius + 0.27) * axis)
            distance = jnp.minimum(distance, away - 0.12 * (1 - along))
        else:
            beyond = [jnp.abs(part) - 0.105 for part in offset]
            distance = jnp.minimum(distance, jnp.maximum(beyond[0], jnp.maximum(beyond[1], beyond[2])))
    return distance


@jax.jit(static_argnums=(5, 6))
def _render(
    joints: Array, radius: Array, roots: Array, axes: Array, turn: Array, feature: str, size: int
) -> Float[Array, "size size"]:
    y, x = jnp.meshgrid(*[jnp.linspace(-0.95, 0.95, size)] * 2, indexing="ij")

    def distance(x: Array, y: Array, z: Array) -> Array:
        return _distance([row[0] * x + row[1] * y + row[2] * z for row in turn], joints, radius, roots, axes, feature)

    depth = jax.lax.fori_loop(0, STEPS, lambda _, z: jnp.minimum(z + distance(x, y, z), 2), jnp.full_like(x, -1.0))
    nudges = 0.003 * np.eye(4, 3, -1, np.float32)[:, :, None, None]
    here, *beside = distance(x + nudges[:, 0], y + nudges[:, 1], depth + nudges[:, 2])
    normal = [value - here for value in beside]
    light = jnp.maximum((-0.45 * normal[0] - 0.6 * normal[1] - 0.66 * normal[2]) / _length(normal), 0)
    return jnp.where(depth < 1.1, jnp.clip(0.1 + 0.88 * light, 0, 1), 128 / 255)
