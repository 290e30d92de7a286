"""User fixtures and authenticated clients."""

import pytest
from django.test import Client
from rest_framework.test import APIClient

from memoryproject.accounts.actions import issue_token
from memoryproject.accounts.models import User

PASSWORD = "correct horse battery"


def create_api_client(user, **restrictions):
    return APIClient(HTTP_AUTHORIZATION=f"Bearer {issue_token(user, 'Tests', **restrictions)[1]}")


def create_page_client(user):
    client = Client()
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client


@pytest.fixture
def user(db):
    return User.objects.create_user("owner", password=PASSWORD)


@pytest.fixture
def stranger(db):
    return User.objects.create_user("stranger", password=PASSWORD)


@pytest.fixture
def staff(db):
    return User.objects.create_superuser("staff", password=PASSWORD)


@pytest.fixture
def api(user):
    return create_api_client(user)


@pytest.fixture
def pages(user):
    return create_page_client(user)
