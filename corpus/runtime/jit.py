"""JIT compilation of numeric kernels with numba, cached on disk."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys


class _KernelSerializer(CompileResultCacheImpl):  # type: ignore[misc]
    """Omits the empty environments of numba's own functions, such as its `np.argmax`.

    Unpickling an environment imports its module, and some of those import scipy.linalg.
    """

    def reduce(self, result: Any) -> tuple[Any, ...]:
        """Return the picklable parts of a compilation `result`."""
        *parts, environments = super().reduce(result)
        required = [
            environment
            for environment in environments
            if environment.consts or not environment.globals["__name__"].startswith("numba.")
        ]
        return (*parts, tuple(required))


class _FastLoadingCache(FunctionCache):  # type: ignore[misc]
    """A cache whose hits skip numba's compiler registries, which take 0.25 s to import.

    Cached machine code needs only numba's runtime. After a miss, the compiler imports them itself.
    """

    _impl_class = _KernelSerializer

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached compilation for `signature`, or None."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def compiled[Kernel: Callable[..., object]](function: Kernel) -> Kernel:
    """Return `function` as a kernel that compiles at its first call and releases the GIL."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = _FastLoadingCache(function)
    return cast(Kernel, dispatcher)
