import gzip
import io
import logging
import os
import random
import zipfile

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


@pytest.mark.parametrize("before", [2**14 - 2, 2**14 - 1, 2**16 - 1, 199_999, 2**20 - 1])
@pytest.mark.parametrize("rest", ["é", "€ and é\n"])
def test_utf_8_is_read_wherever_its_first_wide_character_stands(tmp_path, before, rest):
    path = tmp_path / "file.txt"
    path.write_text("a" * before + rest, encoding="utf-8")
    assert read_text(path)[before:] == rest


def test_windows_1252_is_noticed_far_into_a_file(tmp_path):
    text = "plain\n" * 300_000 + "é"
    path = tmp_path / "file.txt"
    path.write_bytes(text.encode("cp1252"))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("é", "£10", "it’s", "id,input\n1,Müller,10 €", "§1 Café été")),
        ("Łódź", "cp1250"),
        ("id;input\n1;Oskarżony mieszka w Łodzi.", "cp1250"),
        ("one\nРуководство", "cp1251"),
        ("手順を実行します。", "shift_jis"),
    ],
)
def test_a_code_page_is_read_with_one_warning_that_names_it(tmp_path, caplog, monkeypatch, text, encoding):
    monkeypatch.setattr(logging.getLogger("stepsweep"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("stepsweep"), "propagate", False)
    path = tmp_path / "file.txt"
    for saved_as, warnings in (("utf-8", 0), (encoding, 1), (encoding, 1)):
        path.write_bytes(text.encode(saved_as))
        assert read_text(path) == text
        assert caplog.text.count("file.txt is read as") == warnings


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("file.txt", text)
    return buffer.getvalue()


def test_a_stray_nul_is_text(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text(TEXT + "\0", encoding="utf-8")
    assert read_text(path) == TEXT + "\0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(str(list(range(200))).encode(), mtime=0), "gzip"),
        (zipped(TEXT), "zip"),
        (random.Random(1).randbytes(5000), "binary"),
        ("a − b\nc − d\n".encode() + "−".encode()[:2], "line 3: the text is damaged"),
        ("text".encode("utf-16")[:-1], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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
