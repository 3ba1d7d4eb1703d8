"""Reading .npy and .npz files in batches of rows. Nothing is ever unpickled."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

_SPARSE_MEMBERS = {"format", "shape", "data"}
"""Every file of `scipy.sparse.save_npz` has these arrays."""


class StoredArray:
    """The array in a file. That of an .npy stays on disk, and a sparse one stays sparse."""

    def __init__(self, path: Path, name: str | None, name_option: str) -> None:
        self.path = path
        self._array: Any = _load_array(path, name, name_option)
        self.shape: tuple[int, ...] = self._array.shape
        self.is_sparse = not isinstance(self._array, np.ndarray)
        if self._array.dtype.kind not in "iuf":
            raise ValueError(f"{path} must hold real numbers, not {self._array.dtype}")
        if self.is_sparse:
            matrix: Any = self._array.reshape(math.prod(self.shape[:-1]), self.shape[-1])
            self._array = matrix.tocsr()

    def read_rows(
        self, batch_shape: tuple[int, ...], start: int, stop: int
    ) -> "np.ndarray | sparse.csr_array":
        """Return rows `start` to `stop`, in row-major order of `batch_shape`, as a matrix."""
        if self.is_sparse:
            return self._array[start:stop]
        array = self._array
        if isinstance(array, np.memmap):  # A new mapping releases the pages of earlier batches.
            order: Literal["C", "F"] = "C" if array.flags.c_contiguous else "F"
            array = np.memmap(self.path, array.dtype, "r", array.offset, self.shape, order)
        row_length = math.prod(self.shape[len(batch_shape) :])
        if array.flags.c_contiguous or len(batch_shape) < 2:
            return np.asarray(array).reshape(math.prod(batch_shape), row_length)[start:stop]
        return array[np.unravel_index(np.arange(start, stop), batch_shape)].reshape(-1, row_length)


def _load_array(path: Path, name: str | None, name_option: str) -> "np.ndarray | sparse.sparray":
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                names = loaded.files
                if _SPARSE_MEMBERS.issubset(names) and loaded["format"].dtype.kind in "SU":
                    return _load_sparse(path)
                if name in names or (name is None and len(names) == 1):
                    return np.asarray(loaded[name or names[0]])
    except (
        ValueError,
        KeyError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        tokenize.TokenError,
    ) as error:
        if "pickle" in str(error) or "objects" in str(error):
            raise ValueError(
                f"{path} is not a NumPy array of numbers, and a pickle is never loaded: "
                "write it with numpy.save"
            ) from error
        raise ValueError(f"{path} is truncated or damaged ({error})") from error
    if not isinstance(loaded, np.memmap):
        raise ValueError(f"{path} holds the arrays {', '.join(names)}: name one with {name_option}")
    if extra_bytes := path.stat().st_size - loaded.offset - loaded.nbytes:
        raise ValueError(
            f"{path} has {extra_bytes:,} bytes after its first array, as several numpy.save calls "
            "on one file leave: concatenate the arrays and save them once"
        )
    return loaded


def _load_sparse(path: Path) -> "sparse.sparray":
    from scipy import sparse  # noqa: PLC0415

    matrix = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):  # SciPy's compiled routines do not check the indices.
        matrix.check_format(full_check=True)
    return matrix
