"""Python's own codecs write the files, and `read_text` must give the text back."""

import random

import pytest

from gaitscope.core.errors import InputError
from gaitscope.core.files import read_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
TEXTS = [
    "",
    "a: 1\n",
    "seed: 1\n",
    "a: 5°\n",
    "# 90°\n",
    "name: Jörg\n",
    "ÄÖÜ äöü ß\n",
    "µ=0.5 ±1°C, 3 €\n",
    "#####\n# a.b\n",
    "0.,0.,1.,2.\n",
    '<?xml version="1.0" encoding="windows-1252"?><robot name="Müller"/>',
    '<?xml version="1.0" encoding="utf-8"?><robot name="Müller"/>',
    "0.125,-3.5,7\n" * 300 + "é",
]


def read(folder, data):
    (folder / "file").write_bytes(data)
    return read_text(folder / "file")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_short_and_tricky_texts_come_back(tmp_path, encoding):
    assert [read(tmp_path, text.encode(encoding)) for text in TEXTS] == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_single_character_comes_back(tmp_path, encoding):
    assert [read(tmp_path, letter.encode(encoding)) for letter in "aä°ß€"] == list("aä°ß€")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_megabytes_of_digits_keep_their_one_degree_sign(tmp_path, encoding):
    text = "0.12345,-6.789\n" * 70_000 + "°" + "1,2\n" * 250_000
    assert read(tmp_path, text.encode(encoding)) == text


def test_valid_utf_8_is_never_read_as_anything_else(tmp_path):
    rng = random.Random(0)
    alphabets = ["ab #:.,01\n", "äöüÉÈß", "°±µ€→☃$^", "名前犬の", "Привет", "🐕", "ÃÂ¼©"]
    for _ in range(1500):
        letters = "".join(rng.sample(alphabets, rng.randint(1, 3)))
        text = "".join(rng.choices(letters, k=rng.choice([1, 2, 3, 5, 8, 14, 20, 40, 300])))
        assert read(tmp_path, text.encode()) == text


def test_line_ends_become_newlines(tmp_path):
    assert read(tmp_path, b"a\r\nb\rc\n") == "a\nb\nc\n"


def test_bytes_that_are_no_text_are_refused(tmp_path):
    with pytest.raises(InputError, match="is not a text file; save it as UTF-8"):
        read(tmp_path, random.Random(0).randbytes(4000))
