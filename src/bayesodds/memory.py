"""Where one analysis found each posterior, for the same analysis of other data to start from."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from .arrays import FloatArray

type Found = Mapping[tuple[Hashable, int], FloatArray]


@dataclass(eq=False)
class Memory:
    """An integral goes by its ``kind``, and by how many of that kind came before it.

    ``earlier`` is None in the first analysis, which fills ``found``. A mismatch costs only time.
    """

    earlier: Found | None = None
    found: dict[tuple[Hashable, int], FloatArray] = field(default_factory=dict)
    _counts: Counter[Hashable] = field(default_factory=Counter)

    def next_key(self, kind: Hashable) -> tuple[Hashable, int]:
        self._counts[kind] += 1
        return kind, self._counts[kind]
