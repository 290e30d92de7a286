"""Image decoding. Pillow is imported lazily, because most processes never need it."""

import io
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings

from memoryproject.core.errors import TooLargeError

from .png import SIGNATURE

if TYPE_CHECKING:
    from PIL.Image import Image

THUMBNAIL_SIZE = (400, 600)
_FORMAT_BY_SIGNATURE = {SIGNATURE: "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}


def detect_format(data: bytes) -> str | None:
    """Detect the image format from its signature, because file extensions in archives are unreliable."""
    for signature, image_format in _FORMAT_BY_SIGNATURE.items():
        if data.startswith(signature):
            return image_format
    return {b"WEBP": "webp", b"avif": "avif"}.get(data[8:12])


def create_thumbnail(data: bytes) -> bytes | None:
    """Return a WebP thumbnail without metadata, or None if `data` cannot be decoded."""
    picture = _decode_image(data, THUMBNAIL_SIZE)
    return _encode_image(picture, "WEBP", quality=82, method=1) if picture else None


def convert_to_png(data: bytes) -> bytes:
    if data.startswith(SIGNATURE):
        return data
    picture = _decode_image(data) if data else None
    return _encode_image(picture, "PNG", compress_level=3) if picture else create_placeholder_png()


@cache
def create_placeholder_png() -> bytes:
    """Return the PNG that holds the card of a character with no picture."""
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", THUMBNAIL_SIZE, "#e4efeb")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((125, 170, 275, 320), "#28665a")
    draw.ellipse((50, 350, 350, 750), "#28665a")
    return _encode_image(picture, "PNG")


def _decode_image(data: bytes, max_size: tuple[int, int] | None = None) -> Image | None:
    from PIL import Image, ImageOps

    size_error = TooLargeError(
        f"This picture is larger than the limit of {settings.MAX_IMAGE_PIXELS / 1e6:g} megapixels.",
        code="image_too_large",
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            picture: Image.Image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "WEBP", "GIF", "AVIF"])
        if picture.width * picture.height > settings.MAX_IMAGE_PIXELS:
            raise size_error
        if picture.mode not in ("RGB", "RGBA"):
            picture = picture.convert("RGBA")
        if max_size:
            picture.thumbnail(max_size, Image.Resampling.HAMMING, reducing_gap=1.5)
        ImageOps.exif_transpose(picture, in_place=True)
        # The copy is detached from the format plugin, which would write the metadata again on save.
        picture = picture.copy()
    except Image.DecompressionBombError:
        raise size_error from None
    except OSError, ValueError, SyntaxError:
        return None
    picture.info = {}
    return picture


def _encode_image(picture: Image, image_format: str, **options: Any) -> bytes:
    picture.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()
