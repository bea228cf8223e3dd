"""While a store says that it has format 1, the release that wrote it can read every head."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.frozen import sample
from wellkept._engine.address import Address
from wellkept._engine.head import HEAD_KEY, Head
from wellkept._engine.writer import _fill_stage
from wellkept.storage import Put, open_backend
from wellkept.storage.keys import key

FIELDS = {"epoch", "number", "commit", "seq", "counts", "state", "listed", "busy", "purging", "stage"}
BO = Address("", "user", "bo").partition


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress(Path(sample.__file__).with_name("format_1.db.gz").read_bytes()))
    return path


def stored(path, partition, name):
    with closing(open_backend(path)) as backend:
        return backend.get(partition, [name])[name].value


def change_head(path, writes=(), **fields):
    with closing(open_backend(path)) as backend:
        head = json.loads(stored(path, BO, HEAD_KEY)) | fields
        backend.commit(BO, [Put(HEAD_KEY, json.dumps(head).encode()), *writes], "changed")


def test_erasing_raises_the_format(open_memory, path):
    open_memory(path).user("bo").erase()
    assert stored(path, "store", key("format")) == b"2"


def test_finishing_an_older_releases_large_write_raises_the_format(open_memory, path):
    bundles = []
    _fill_stage(lambda head, to, rows: bundles.extend(rows) or head, Head(), [Put("row", b"value")], 1000)
    change_head(path, bundles, stage="published")
    assert open_memory(path).user("bo").notes.read("a.md") == "By HTTP"
    assert stored(path, "store", key("format")) == b"2"


def test_a_backup_keeps_a_large_head_in_the_older_format(open_memory, path, tmp_path):
    change_head(path, purging=[], state={"padding": "x" * 1000})
    open_memory(path).backup(tmp_path / "backup.db")
    assert stored(tmp_path / "backup.db", "store", key("format")) == b"1"
    assert json.loads(stored(tmp_path / "backup.db", BO, HEAD_KEY)).keys() == FIELDS
