"""Writing a PNG with a palette, which is too little work to need an imaging library."""

import struct
import zlib

import numpy as np

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_INDEXED_COLOUR = 3
_FILTER_UP = 2


def indexed_png(pixels: np.ndarray, palette: np.ndarray) -> bytes:
    """`pixels` is uint8 (height, width), and picks rows of `palette`, uint8 (colours, 3)."""
    height, width = pixels.shape
    rows = np.insert(np.diff(pixels, axis=0, prepend=np.uint8(0)), 0, _FILTER_UP, axis=1)
    # On the differences between mel bands, run lengths alone are both smaller and faster than a search for matches.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, _INDEXED_COLOUR, 0, 0, 0),
        b"PLTE": palette.tobytes(),
        b"IDAT": compressor.compress(rows.tobytes()) + compressor.flush(),
        b"IEND": b"",
    }
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
