import shutil
from pathlib import Path

import pytest

from sdp_dagster.encoding import encoding_of, text_of

WESTERN = [
    "id,name\n1,Zoë\n",
    "Nr;Größe;Straße\r\n1;groß;Müllerweg 3\r\n",
    "Price list\nprice\tname\tday\n1,50\tZoë €\t31.01.2026\n",
    "id,city\n1,São Paulo\n2,Málaga\n3,A Coruña\n",
]
CYRILLIC = ["id,name\n1,Иван\n2,Мария\n", "код;город\r\n1;Москва\r\n2;Санкт-Петербург\r\n", "id,city\n1,Київ\n"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [("cp1252", WESTERN), ("cp1251", CYRILLIC), *((name, ["a,b\n1,2\n", *WESTERN, *CYRILLIC]) for name in UNICODE)],
)
def test_a_short_file_reads_as_it_was_written(encoding, texts):
    files = [text.encode(encoding) for text in texts]

    assert [file.decode(encoding_of(file)).removeprefix("\ufeff") for file in files] == texts


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_sample_may_end_in_the_middle_of_a_character(encoding):
    text = "id,name,note\n" + "1,Иван Петров,thanks a lot 😀\n" * 200
    file = text.encode(encoding)

    (guess,) = {encoding_of(file[:end]) for end in range(2000, 2130)}

    assert file.decode(guess).removeprefix("\ufeff") == text


def test_a_packed_file_is_not_text(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("".join(WESTERN))

    for kind in ("zip", "tar", "gztar", "xztar"):
        packed = Path(shutil.make_archive(tmp_path / "packed", kind, tmp_path / "in")).read_bytes()

        assert encoding_of(packed) is None, kind
        assert text_of(packed, "UTF-8", is_cut=True) is None, kind
