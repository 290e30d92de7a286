import numpy as np
import pytest
from django.core.management import call_command
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memoryproject.search import embedder, tokenizer

TRANSLATIONS = ["Mein Hund hat Angst vor Gewitter.", "Моя собака боится грозы.", "我的狗害怕打雷。"]


@pytest.fixture(scope="module")
def model():
    call_command("fetch_embedder")
    return embedder.load_embedder()


@pytest.fixture(scope="module")
def library_tokenizer(model):
    assert (embedder.get_model_directory() / tokenizer.BPE_TABLE_FILE).exists()
    return tokenizer.load_library_tokenizer(embedder.get_model_directory())


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(text=st.text(st.sampled_from("aeinst AEI'0159.,-\n\t/éßяд的狗がで한ก्क😀\u00ad\u00a0\0")))
@example(text="It's 12345 o'clock!\r\n\n  HTTPServer " * 40)
@example(text="我的狗害怕打雷" * 30)
@example(text="/\0/")
def test_mapped_tokenizer_agrees_with_library(model, library_tokenizer, text):
    assert model.tokenize(text) == library_tokenizer.encode(text).ids


@pytest.mark.parametrize("character", ["a", " ", "狗", "\ud800"], ids=ascii)
def test_huge_text_is_truncated(model, character):
    assert 2 < len(model.tokenize(character * 200_000)) <= tokenizer.MAX_TOKENS


def test_translations_are_similar_and_unrelated_texts_are_not(model):
    vectors = np.array(model.embed_all(TRANSLATIONS))

    assert min(vectors @ model.embed("My dog is afraid of thunderstorms.")) > 0.5
    assert max(abs(vectors @ model.embed("The invoice is due in April."))) < 0.2


def test_content_tokens_ignore_case_quotes_and_stop_words(model):
    [token_id] = model.extract_content_tokens("the garden")

    assert model.extract_content_tokens('Garden!\n"GARDEN"').tolist() == [token_id]


def test_rare_token_is_nearest_to_related_frequent_token(model):
    token_ids = model.extract_content_tokens("puppies dog tax train")
    rare_vector, *frequent_vectors = model.token_vectors[token_ids].astype(float)

    assert len(token_ids) == 4 and token_ids[0] > 40_000
    assert np.argmax(frequent_vectors @ rare_vector) == 0
