import pytest

from memoryproject.core.files import decode_text
from tests.support.refusals import expect_refusal

LEGACY_SAMPLES = {
    "cp1252": "“Größer,” said Zoë — ½ smiling.",
    "mac_roman": "“Größer,” said Zoë — smiling.",
    "cp1250": "Příliš žluťoučký kůň.",
    "cp1251": "Ночью все лодки исчезли.",
    "gb18030": "夜里，船全都不见了。",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "~*" * 400, "🌊★ " + "".join(LEGACY_SAMPLES.values())], ids=range(3))
def test_unicode_encodings_are_detected(text, encoding):
    assert decode_text(text.encode(encoding), "It") == text


@pytest.mark.parametrize(("encoding", "text"), LEGACY_SAMPLES.items(), ids=LEGACY_SAMPLES)
def test_legacy_encoding_must_be_specified(encoding, text):
    with expect_refusal("unknown_encoding"):
        decode_text(text.encode(encoding), "It")

    assert decode_text(text.encode(encoding), "It", encoding) == text


def test_utf_16_without_bom_is_rejected():
    with expect_refusal("unknown_encoding"):
        decode_text("“Gone.”".encode("utf-16-le"), "It")
