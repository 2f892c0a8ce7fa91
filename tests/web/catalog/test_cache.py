from uuid import uuid4

from django.conf import settings
from django.test import override_settings

from apps.catalog.cache import cached


def test_the_cache_evicts_what_was_used_longest_ago_and_a_job_keeps_its_files(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    first, second, third, filled = *(uuid4().hex for _ in range(3)), []

    def get(key):
        return cached(key, lambda folder: filled.append(key) or (folder / "file").write_bytes(b"x" * 100), scratch)

    with override_settings(HOME=tmp_path, CACHE_BYTES=250):
        in_use = [get(key) for key in (first, second, first, third)]
        assert {entry.name for entry in (settings.HOME / "cache").iterdir()} == {first, third}
    assert filled == [first, second, third]
    assert [(folder / "file").stat().st_size for folder in in_use] == [100] * 4
