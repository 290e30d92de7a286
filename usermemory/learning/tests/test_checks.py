import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryproject.search.text.passages import split_sentences
from memoryproject.search.text.secrets import contains_secret, redact_secrets

from ..claims import is_contradiction
from ..quotes import extract_self_statements, find_quote


@given(st.text(), st.text(st.characters(categories=["Lu", "Ll"]), min_size=4), st.text())
def test_find_quote_returns_span_of_quote(before, quote, after):
    start, end = find_quote(quote, text := before + quote + after)
    assert find_quote(text[start:end], quote) == (0, len(quote))


@given(st.text())
def test_sentence_split_preserves_non_whitespace(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def test_self_statements_exclude_questions_hypotheticals_and_quotations():
    text = 'My vet is Dr. Okafor. Do I sail? If I won I\'d quit. Thanks! Translate: "I am a dentist". I live in Lyon.'
    assert extract_self_statements(text) == ["My vet is Dr. Okafor."]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("my password is hunter2.", "hunter2"),
        ("The password for the bank is correcthorse", "correcthorse"),
        ("Mein Passwort lautet Sonne!99", "Sonne!99"),
        ("I changed my PIN to 4821", "4821"),
        ("the wifi password is 'blue horse staple'", "horse"),
        ("tulip-4471 is my wifi password", "tulip-4471"),
        ("DB_PASSWORD=s3cr3tvalue", "s3cr3tvalue"),
        ("use sk-ant-api03-" + "a1" * 12, "a1a1"),
        ("pay with 4111-1111-1111-1111", "4111"),
        ("my card is 1234 5678 9012 3456", "5678"),
        ("postgres://ada:opensesame@db/x", "opensesame"),
        ("my seed phrase is apple river stone lamp", "river"),
        ("The wifi pw: sunflower-garden", "sunflower-garden"),
        ("I log in to the NAS with admin / Tr0ub4dor&3", "Tr0ub4dor&3"),
        ("correcthorse is my password for everything", "correcthorse"),
        ("The combination to the safe is 12-44-31", "12-44-31"),
        ("card: 4111 1111 1111 1111 exp 04/29", "4111 1111"),
        ("the three digits on the back are 481", "481"),
        ("here you go: f3A9kL0qZx7Vb2Nw8RtY5uHc", "f3A9kL0qZx7Vb2Nw8RtY5uHc"),
        ("postgres://ada:s3cretpw@db.example.org/app", "s3cretpw"),
        ("Authorization: Bearer abcDEF123456ghiJKL", "abcDEF123456"),
        ('{"client_secret": "quietriver"}', "quietriver"),
        ("mysql -u root --password tigerlily", "tigerlily"),
        ("Windows key: VK7JG-NPHTM-C97JM-9MPGT-3V66T", "NPHTM"),
        ("my 2FA backup codes are 8213 9921 and 4410 2387", "4410 2387"),
        ("Meine Geheimzahl ist 3391", "3391"),
        ("mi clave del banco es 88213", "88213"),
        ("mon mot de passe c'est chouquette", "chouquette"),
        ("a minha senha é abacaxi12", "abacaxi12"),
        ("mijn wachtwoord is stroopwafel", "stroopwafel"),
        ("moje hasło to pierogi", "pierogi"),
    ],
)
def test_secret_is_detected_and_redacted(text, secret):
    assert contains_secret(text)
    assert secret not in redact_secrets([text])[0]


@pytest.mark.parametrize(
    "text",
    [
        "My password manager is 1Password",
        "My password is too short",
        "The key is patience",
        "Call 0171 2345678",
        "I spin wool",
        "I forgot my password again",
        "I drive a Mercedes-Benz GLC300e",
        "My email is ada.lovelace1815@example.org",
        "I read https://example.org/blog/2024/how-to-bake-sourdough-bread",
        "My postal code is 10115",
        "The class is AbstractSingletonProxyFactoryBean",
        "I run SmolLM2-360M-Instruct at home",
        "The dress code is black tie",
        "La clave del éxito es la paciencia",
        "My boarding pass is in my bag",
    ],
)
def test_ordinary_text_is_not_detected_as_secret(text):
    assert not contains_secret(text)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("I live in Graz.", "Actually I live in Linz, not Graz.", True),
        ("I live in Graz.", "We moved to New York last week.", True),
        ("I live in Graz.", "I don't live in Graz any more.", True),
        ("I work as a baker.", "I work as a tram driver now.", True),
        ("My favourite colour is green", "My favourite colour is blue!", True),
        ("I eat meat.", "I no longer eat meat.", True),
        ("Ich wohne in Bonn.", "Ich wohne jetzt in Ulm.", True),
        ("I live in Graz.", "I live in a flat.", False),
        ("I live in Graz and keep bees.", "I live in Linz.", False),
        ("I live in Graz.", "My sister lives in Linz.", False),
        ("I live in Graz.", "My sister doesn't live in Graz.", False),
        ("I work as a baker.", "I work as a baker now.", False),
        ("My favourite colour is green", "My favourite fruit is lime", False),
        ("I have a cat.", "I have a dog.", False),
        ("I like tea.", "I don't like green tea.", False),
        ("I had a dog.", "I don't have a dog.", False),
        ("I like my sister.", "My sister doesn't like me.", False),
    ],
)
def test_contradiction_detection_is_symmetric(first, second, expected):
    assert is_contradiction(first, second) == is_contradiction(second, first) == expected
