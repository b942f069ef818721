"""Checks whether an image can be sent to a model, from its header alone."""

import re
import struct

MAX_IMAGE_BYTES = 3_750_000  # 5 MB once encoded, the lowest limit among the large providers
MAX_SIDE = 8000  # pixels; likewise
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_JPEG_SEGMENTS = 10_000


def image_type(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data)), None)


def why_not_shown(data: bytes) -> str | None:
    """Why a provider would refuse this image, as the end of a sentence. None if it is fine."""
    if image_type(data) is None:
        return "is not a PNG, JPEG, GIF or WebP image."
    if len(data) > MAX_IMAGE_BYTES:
        return f"is over {MAX_IMAGE_BYTES / 1e6} MB. Scale it down or crop it."
    width, height = dimensions(data)
    if not (width and height):
        return "is a damaged or incomplete image."
    if max(width, height) > MAX_SIDE:
        return f"is {width}x{height} pixels, and the limit is {MAX_SIDE} a side. Scale it down or crop it."
    return None


def dimensions(data: bytes) -> tuple[int, int]:
    """Width and height as the header gives them, or zeros where it is damaged."""
    try:
        match image_type(data):
            case "image/png" if b"IEND" in data:
                return struct.unpack_from(">II", data, 16)
            case "image/gif":
                return struct.unpack_from("<HH", data, 6)
            case "image/jpeg":
                return _jpeg_dimensions(data)
            case "image/webp":
                return _webp_dimensions(data)
    except struct.error:
        pass
    return 0, 0


def _jpeg_dimensions(data: bytes) -> tuple[int, int]:
    at = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return width, height
        at += 1 if marker == 0xFF else 2 + length  # 0xFF is padding
    return 0, 0


def _webp_dimensions(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        width, height = (int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
        return width, height
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF
