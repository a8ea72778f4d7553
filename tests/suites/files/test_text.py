import gzip
import os
import random

import pytest

from suites.errors import InputError
from suites.files.text import read_text

TEXT = "Café “quoted” – 4 × 5 ÷ 2 costs 10 €\nsecond line\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_usual_encoding_gives_the_same_text(tmp_path, encoding, newline):
    path = tmp_path / "file.txt"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_text(path) == TEXT


def test_windows_1252_is_noticed_far_into_a_file(tmp_path):
    text = "plain\n" * 300_000 + "é"
    path = tmp_path / "file.txt"
    path.write_bytes(text.encode("cp1252"))
    assert read_text(path) == text


def test_a_stray_nul_is_text(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text(TEXT + "\0", encoding="utf-8")
    assert read_text(path) == TEXT + "\0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"text", mtime=0), "gzip"),
        (b"PK\x03\x04rest", "Office"),
        (random.Random(1).randbytes(5000), "binary"),
        ("a − b\nc − d\n".encode() + "−".encode()[:2], "line 3: the text is damaged"),
        ("one\nРуководство".encode("cp1251"), "line 2.*UTF-8"),
        ("手順を実行します。".encode("shift_jis"), "UTF-8"),
        ("text".encode("utf-16")[:-1], "damaged"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, cause):
    path = tmp_path / "file.txt"
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_text(path)


def test_what_is_not_a_file_of_fit_size_is_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "large").write_text("x" * 11)
    for name, cause in {
        "gone": "does not exist",
        ".": "folder",
        "fifo": "pipe",
        "large": "limit is 10",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_text(tmp_path / name, max_bytes=10)
