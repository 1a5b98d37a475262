"""Counting the pages of a PDF, well enough for an estimate of its size."""

import re
import zlib

_PAGE = re.compile(rb"/Type\s*/Page\b")
# Since PDF 1.5, the objects that describe pages may be inside compressed "object streams".
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,500}?stream\r?\n(.*?)(?:endstream|\Z)", re.DOTALL)
_MAX_INFLATED_BYTES = 2**25
_TYPICAL_PAGE_BYTES = 50_000


def count_pages(pdf: bytes) -> int:
    """If no page can be found, as in an encrypted file, the count is a guess from the length."""
    pages = len(_PAGE.findall(pdf))
    room = _MAX_INFLATED_BYTES
    for stream in _OBJECT_STREAM.finditer(pdf):
        try:
            objects = zlib.decompressobj().decompress(stream[1], room)
        except zlib.error:
            continue
        pages += len(_PAGE.findall(objects))
        room -= len(objects)
        if room <= 0:
            break
    return pages or max(1, len(pdf) // _TYPICAL_PAGE_BYTES)
