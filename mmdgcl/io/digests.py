"""Telling whether a file has changed."""

import hashlib
import os

_BLOCK = 1 << 20
_SAMPLED_BLOCKS = 16


def file_digest(path: str | os.PathLike[str], sampled: bool = False) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal.

    Args:
        path: The file.
        sampled: Of a file over 16 MiB, hash only its size and 16 evenly spread blocks. That tells
            two recordings apart at once, but may miss an edit.
    """
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if sampled and size > _SAMPLED_BLOCKS * _BLOCK:
            digest.update(str(size).encode())
            for index in range(_SAMPLED_BLOCKS):
                file.seek((size - _BLOCK) * index // (_SAMPLED_BLOCKS - 1))
                digest.update(file.read(_BLOCK))
        else:
            while block := file.read(_BLOCK):
                digest.update(block)
    return digest.hexdigest()
