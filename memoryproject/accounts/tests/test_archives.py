import io
import zipfile

import pytest

from memoryproject.accounts.archives import Archive
from memoryproject.core.errors import TooLargeError


def test_oversized_central_directory_is_rejected_before_it_is_parsed(settings):
    settings.MAX_ARCHIVE_MEMBERS = 30
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for index in range(20):
            archive.writestr(f"{index:060000}", b"")

    with pytest.raises(TooLargeError, match="30 members"):
        Archive(file)
