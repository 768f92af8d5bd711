"""Programs that a host loop calls for one block after another."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ._blocks import eagerly, is_traced, on_cpu

CPU_OPTIONS: dict[str, Any] = {
    # Programs run one to a core, so XLA need not split their loops.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
    # At level 3, LLVM unrolls short loops before it can vectorise them.
    "xla_backend_optimization_level": 2,
}


def compiler_options() -> dict[str, Any] | None:
    return CPU_OPTIONS if on_cpu() else None


def kernel(*static: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit` with these static arguments, tuned for the device. Inside another program, that one's options hold."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        plain, tuned = (jax.jit(function, static_argnums=static, compiler_options=x) for x in (None, CPU_OPTIONS))

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            if not on_cpu() or is_traced(*jax.tree.leaves(arguments)):
                return plain(*arguments)
            with eagerly():
                return tuned(*arguments)

        return call

    return decorate
