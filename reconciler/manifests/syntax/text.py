"""From bytes as they were saved to clean UTF-8, cut into documents that can be parsed one at a time."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator

from reconciler.manifests.limits import MIB
from reconciler.manifests.syntax.tree import Fault

GZIP_MAGIC = b"\x1f\x8b"

_SEPARATOR = re.compile(rb"\n---(?=[ \t\n])")
_DIRECTIVE = re.compile(rb"%(?:YAML|TAG) ")


def inflate(data: bytes, room: int) -> bytes | None:
    """`data`, gunzipped if it is gzip. None if that exceeds `room`, found by inflating one byte more."""
    if not data.startswith(GZIP_MAGIC):
        return data if len(data) <= room else None
    inflated = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            while block := stream.read1(min(MIB, room + 1 - inflated.tell())):
                inflated.write(block)
                if inflated.tell() > room:
                    return None
    except (OSError, EOFError, zlib.error):
        raise Fault(0, "the gzip data is cut short or damaged. Compress or pack the file again.") from None
    return inflated.getvalue()


def to_utf8(data: bytes) -> bytes:
    """Valid UTF-8 without byte order marks, in which every line ends in a line feed."""
    try:
        data = data.decode(json.detect_encoding(data)).encode()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n")
        raise Fault(
            line, f"this is not valid {error.encoding.upper()} text. Save the file as UTF-8."
        ) from None
    # Files that were joined keep their marks, each at the start of a line.
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")  # the end-of-file mark that `copy a+b` leaves on Windows
    return data if data.endswith(b"\n") else data + b"\n"


def split(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Each YAML document, after the number of lines before it.

    No parser is needed: `---` at the margin ends a document wherever it stands, even inside a scalar.
    """
    start = line = 0
    for separator in _SEPARATOR.finditer(text):
        end = separator.start() + 1
        last_line = text.rfind(b"\n", 0, end - 1) + 1
        if _DIRECTIVE.match(text, last_line):
            end = last_line
        chunk = text[start:end]
        yield line, chunk
        start, line = end, line + chunk.count(b"\n")
    yield line, text[start:]
