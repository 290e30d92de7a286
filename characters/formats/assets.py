"""The asset files of a card. Each container format has its own URI scheme, so an export rewrites the URIs.

Assets are keyed by their path in a CHARX archive. Assets from PNG chunks are keyed by their full URI.
"""

import base64
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from . import pictures, png

PNG_URI_PREFIX = "__asset:"
DEFAULT_PICTURE_URI = "ccdefault:"
_CHARX_URI_PREFIXES = ("embeded://", "embedded://")


def get_asset_key(uri: Any) -> str | None:
    """Return the key of the asset that `uri` refers to, or None if it is not the URI of an embedded asset."""
    if not isinstance(uri, str) or not uri.startswith((PNG_URI_PREFIX, *_CHARX_URI_PREFIXES)):
        return None
    return uri if uri.startswith(PNG_URI_PREFIX) else uri.partition("://")[2]


def list_icons(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the assets of type "icon", with the one named "main" first."""
    icons = [asset for asset in _list_assets(document) if isinstance(asset, dict) and asset.get("type") == "icon"]
    return sorted(icons, key=lambda icon: icon.get("name") != "main")


def read_icon(document: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    """Return the content of the first icon that is inline or in `files`. Remote URLs are never fetched."""
    for icon in list_icons(document):
        uri = str(icon.get("uri"))
        inline_content = png.decode_base64(uri.partition(";base64,")[2].encode()) if uri.startswith("data:") else None
        if content := inline_content or files.get(get_asset_key(uri) or ""):
            return content
    return b""


def convert_for_json(document: Any, files: Mapping[str, bytes]) -> Any:
    """Return `document` with `files` inlined as data URIs."""

    def build_data_uri(key: str) -> str:
        image_format = pictures.detect_format(files[key])
        media_type = f"image/{image_format}" if image_format else "application/octet-stream"
        return f"data:{media_type};base64,{base64.b64encode(files[key]).decode()}"

    return _rewrite_uris(document, files, build_data_uri)


def convert_for_png(document: Any, files: Mapping[str, bytes]) -> tuple[Any, dict[str, bytes]]:
    """Return `document` with PNG asset URIs, and the assets by chunk key."""
    chunk_keys = {key: key.removeprefix(PNG_URI_PREFIX) for key in files if key.startswith(PNG_URI_PREFIX)}
    unused_chunk_keys = (str(number) for number in itertools.count() if f"{PNG_URI_PREFIX}{number}" not in files)

    def assign_uri(key: str) -> str:
        if key not in chunk_keys:
            chunk_keys[key] = next(unused_chunk_keys)
        return PNG_URI_PREFIX + chunk_keys[key]

    document = _rewrite_uris(document, files, assign_uri)
    return document, {chunk_key: files[key] for key, chunk_key in chunk_keys.items()}


def convert_for_charx(document: Any, files: Mapping[str, bytes], picture: bytes) -> tuple[Any, dict[str, bytes]]:
    """Return `document` with CHARX asset URIs, and the archive members, which include `picture` as an icon."""
    png_keys = [key for key in files if key.startswith(PNG_URI_PREFIX)]
    paths = {
        key: f"assets/other/{index}.{pictures.detect_format(files[key]) or 'bin'}" for index, key in enumerate(png_keys)
    }
    members = {paths.get(key, key): content for key, content in files.items()}
    document = _rewrite_uris(document, paths, lambda key: f"embeded://{paths[key]}")
    if picture and picture != read_icon(document, members):
        extension = pictures.detect_format(picture) or "png"
        candidate_paths = (f"assets/icon/images/{index}.{extension}" for index in itertools.count())
        icon_path = next(path for path in candidate_paths if path not in members)
        members[icon_path] = picture
        icons = list_icons(document)
        default_icon = next((icon for icon in icons if icon.get("uri") == DEFAULT_PICTURE_URI), None)
        if default_icon is None:
            default_icon = {"type": "icon", "name": "picture" if icons else "main"}
            document["data"]["assets"] = [*_list_assets(document), default_icon]
        default_icon |= {"uri": f"embeded://{icon_path}", "ext": extension}
    return document, members


def _list_assets(document: Mapping[str, Any]) -> list[Any]:
    assets = document.get("data", {}).get("assets")
    return assets if isinstance(assets, list) else []


def _rewrite_uris(value: Any, files: Mapping[str, Any], build_uri: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _rewrite_uris(item, files, build_uri) for key, item in value.items()}
    if isinstance(value, list):
        return [_rewrite_uris(item, files, build_uri) for item in value]
    asset_key = get_asset_key(value)
    return build_uri(asset_key) if asset_key and asset_key in files else value
