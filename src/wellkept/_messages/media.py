"""What an attachment costs in tokens: an image by its pixels, a PDF by its pages, and the rest by their bytes.

Only headers and page objects are read, so no imaging or PDF library is needed.
"""

import base64
import math
import struct
import zlib
from collections.abc import Callable, Iterator

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import MIB
from wellkept._messages.message import Media, object_at

IMAGE = 1600
"""The tokens for a picture of a page, or for an image whose size is not known, such as one given by its URL."""
_LOW_DETAIL_IMAGE = 100
_TEXT_OF_A_PAGE = 1400
_BYTES_PER_TOKEN_OF_A_RECORDING = 250
_BYTES_PER_TOKEN_OF_A_FILE = 3
_BYTES_PER_PAGE = 100_000
"""Used only for a PDF whose pages cannot be counted, such as an encrypted one."""

_PAGE = lazy_regex(rb"/Type\s{0,20}/Page(?![A-Za-z])")
_MAX_INFLATED_BYTES = 32 * MIB
_MAX_OBJECT_STREAMS = 2000
_MAX_JPEG_SEGMENTS = 1000
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}

_MAX_CACHED = 1024
_cache: dict[tuple[str, int, int], tuple[int, int]] = {}
"""What was measured in each file, by its hash and length. It holds no content, so `forget` need not clear it."""


@immutable
class ImagePrice:
    """How a provider charges for an image: so many `tokens` for each square of `side` pixels that covers it."""

    side: int
    tokens: float
    least: int
    most: int
    """The provider scales a larger image down until it costs this."""
    most_at_high_detail: int | None = None


PATCHES_OF_28 = ImagePrice(side=28, tokens=1, least=8, most=4800)
"""Claude's price, which is also used when the provider is not known."""


def media_tokens(media: Media, price: ImagePrice = PATCHES_OF_28) -> int:
    """The tokens for an attachment that is not plain text."""
    if media.kind == "image":
        return _image_tokens(media, price)
    size = len(media.data) * 3 // 4
    if media.kind == "audio" or media.media_type.startswith("video/"):
        return 4 + size // _BYTES_PER_TOKEN_OF_A_RECORDING if size else IMAGE
    if media.media_type == "application/pdf" or media.data.startswith("JVBERi0"):  # "%PDF-" in base64.
        pages, has_text = _measured(_pdf_pages, media.data)
        # The model is shown a picture of each page, and its text too. A scan has no text.
        return (pages or 1 + size // _BYTES_PER_PAGE) * (IMAGE + _TEXT_OF_A_PAGE * has_text)
    return IMAGE + size // _BYTES_PER_TOKEN_OF_A_FILE


def _image_tokens(media: Media, price: ImagePrice) -> int:
    detail = (object_at(media.raw, "image_url") or media.raw).get("detail")
    if detail == "low":
        return _LOW_DETAIL_IMAGE
    width, height = _measured(_image_size, media.data)
    if not (width and height):
        return IMAGE
    squares = math.ceil(width / price.side) * math.ceil(height / price.side)
    most = price.most_at_high_detail if detail == "high" and price.most_at_high_detail else price.most
    return max(price.least, min(math.ceil(squares * price.tokens), most))


def _measured(measure: Callable[[bytes], tuple[int, int]], encoded: str) -> tuple[int, int]:
    """What `measure` finds in a base64 file, or zeros if the file is malformed."""
    name = (measure.__name__, hash(encoded), len(encoded))
    if (found := _cache.get(name)) is None:
        try:
            found = measure(base64.b64decode(encoded + "=="))
        except (ValueError, struct.error):
            found = (0, 0)
        if len(_cache) >= _MAX_CACHED:
            _cache.clear()
        _cache[name] = found
    return found


def _image_size(data: bytes) -> tuple[int, int]:
    """The width and height of a PNG, GIF, JPEG or WebP image."""
    if data.startswith(b"\x89PNG") and data[12:16] == b"IHDR":
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8"):
        return _jpeg_size(data)
    return _webp_size(data) if data[8:12] == b"WEBP" else (0, 0)


def _jpeg_size(data: bytes) -> tuple[int, int]:
    """Steps from segment to segment, because the first may hold a thumbnail with a size of its own."""
    at = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return width, height
        at += 1 if marker == 0xFF else 2 + length  # A marker may be padded with more 0xFF bytes.
    return 0, 0


def _webp_size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        return 1 + int.from_bytes(data[24:27], "little"), 1 + int.from_bytes(data[27:30], "little")
    if data[12:16] == b"VP8L":
        [bits] = struct.unpack_from("<I", data, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


def _pdf_pages(data: bytes) -> tuple[int, int]:
    """The number of pages, and 1 if the file has a font and so has text."""
    pages, has_font = 0, False
    for objects in (data, *_object_streams(data)):
        pages += _PAGE.subn(b"", objects)[1]
        has_font = has_font or b"/BaseFont" in objects or b"/Type3" in objects
    return pages, int(has_font)


def _object_streams(data: bytes) -> Iterator[bytes]:
    """The compressed streams in which newer PDFs keep their objects, inflated up to a limit."""
    room = _MAX_INFLATED_BYTES
    at = 0
    for _ in range(_MAX_OBJECT_STREAMS):
        places = []
        for mark in (b"/ObjStm", b"stream", b"\n", b"endstream"):
            if room <= 0 or (at := data.find(mark, at)) < 0:
                return
            places.append(at)
        try:
            objects = zlib.decompressobj().decompress(data[places[2] + 1 : at], room)
        except zlib.error:
            continue  # It is encrypted, or not compressed.
        room -= len(objects)
        yield objects
