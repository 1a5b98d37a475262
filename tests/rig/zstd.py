"""Decompresses Codex requests. Python has no zstd before 3.14, so this calls the system's."""

import ctypes
from functools import cache


@cache
def _library():
    library = ctypes.CDLL("libzstd.so.1")
    buffer = [ctypes.c_char_p, ctypes.c_size_t]
    library.ZSTD_decompressBound.argtypes = buffer
    library.ZSTD_decompressBound.restype = ctypes.c_ulonglong
    library.ZSTD_decompress.argtypes = buffer + buffer
    library.ZSTD_decompress.restype = ctypes.c_size_t
    return library


def decompress(data):
    capacity = _library().ZSTD_decompressBound(data, len(data))
    output = ctypes.create_string_buffer(capacity)
    size = _library().ZSTD_decompress(output, capacity, data, len(data))
    if size > capacity:  # Error codes are the largest values of the type.
        raise ValueError("The request body is not valid zstd.")
    return output.raw[:size]
