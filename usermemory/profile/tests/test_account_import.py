import pytest
from django.urls import reverse

from conversations.imports.tests.samples import Importer
from tests.support.account import download_export
from tests.support.chat import assert_ok
from tests.support.learning import get_profile
from tests.support.users import create_api_client, create_page_client
from usermemory.profile.models import Change


def get_state(api):
    document = get_profile(api)
    return document["user_name"], document["interests"]


def restore_state(user, value):
    """Restore the update that first wrote `value`."""
    change = Change.objects.for_user(user).filter(after__value=value).earliest("pk")
    assert create_page_client(user).post(reverse("restore_profile", args=[change.pk])).status_code == 302


@pytest.fixture
def source_api(api, stranger, worker):
    """The API of an account with three updates, which has been imported into `user`'s with two."""
    source_api = create_api_client(stranger)
    for document in [{"user_name": "Grace"}, {"interests": ["compilers"]}, {"user_name": "Hopper"}]:
        assert_ok(source_api.put("/api/memory", document))
    for document in [{"user_name": "Ada"}, {"interests": ["moss"]}]:
        assert_ok(api.put("/api/memory", document))
    assert Importer(api, worker)(download_export(source_api))["status"] == "done"
    assert get_state(api) == ("Ada", ["moss", "compilers"])
    return source_api


@pytest.mark.parametrize(
    ("value", "expected_state"),
    [
        ("Ada", ("Ada", [])),
        ("moss", ("Ada", ["moss"])),
        ("Grace", ("Grace", ["moss"])),
        ("Hopper", ("Hopper", ["moss", "compilers"])),
    ],
)
def test_restore_after_import_returns_state_of_that_update(source_api, api, user, value, expected_state):
    restore_state(user, value)

    assert get_state(api) == expected_state


def test_restore_update_made_after_import_keeps_imported_items(source_api, api, user):
    for name in ["Lovelace", "Byron"]:
        assert_ok(api.put("/api/memory", {"user_name": name}))

    restore_state(user, "Lovelace")

    assert get_state(api) == ("Lovelace", ["moss", "compilers"])


def test_second_import_omits_changes_that_it_does_not_apply(source_api, api, user, worker):
    assert_ok(source_api.put("/api/memory", {"interests": ["ships"]}))

    Importer(api, worker)(download_export(source_api))

    assert get_state(api) == ("Ada", ["moss", "compilers", "ships"])
    assert not Change.objects.for_user(user).filter(before__value="compilers").exists()
    restore_state(user, "Hopper")
    assert get_state(api) == ("Hopper", ["moss", "compilers"])
