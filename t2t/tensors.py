"""Names for tensor types, free of any back end."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
Features: TypeAlias = dict[str, Tensor]


class Spec:
    """The shape and type of a tensor. A size that varies is None. In a nest, it is a leaf."""

    def __init__(self, shape: Any, dtype: str = "float32") -> None:
        self.shape: tuple[int | None, ...] = tuple(shape)
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype!r})"
