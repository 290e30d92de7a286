from concurrent.futures import ThreadPoolExecutor

import pytest

from memoryproject import paths


def test_concurrent_callers_get_same_private_secret_key(tmp_path):
    data_dir = tmp_path / "new"

    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(paths.get_or_create_secret_key, [data_dir] * 32))

    assert len(keys) == 1
    assert len(keys.pop()) >= 50
    assert (data_dir / "secret_key").stat().st_mode & 0o777 == 0o600
    assert data_dir.stat().st_mode & 0o777 == 0o700


def test_error_names_unusable_data_dir(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(SystemExit, match=r"Cannot use .*file/data .*Set DATA_DIR"):
        paths.get_or_create_secret_key(tmp_path / "file" / "data")


def test_long_data_dir_gets_short_private_socket_directory(tmp_path):
    data_dir = tmp_path / ("long" * 30)
    socket_dir = paths.get_socket_directory(data_dir)
    try:
        assert len(bytes(paths.get_postgres_socket_directory(data_dir) / ".s.PGSQL.5432")) < 100
        socket_dir.chmod(0o755)
        with pytest.raises(SystemExit, match="not private"):
            paths.get_socket_directory(data_dir)
    finally:
        socket_dir.rmdir()
