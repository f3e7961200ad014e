import io
import runpy
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.spod import PLUGINS

spod = runpy.run_path(str(PLUGINS / "spod"))


class Cut(io.BytesIO):
    """A response that comes in pieces, and breaks off where its data ends."""

    def __init__(self, data, piece):
        super().__init__(data)
        self._piece = piece

    def _whole(self, data, is_whole):
        if not is_whole:
            raise ConnectionResetError
        return data

    def read1(self, _size):
        return self._whole(data := super().read(self._piece), data)

    def read(self, size):
        return self._whole(data := super().read(size), len(data) == size)

    def readline(self, size):
        return self._whole(data := super().readline(size), data.endswith(b"\n") or len(data) == size)


@given(
    lines=st.lists(
        st.tuples(st.integers(0, 2), st.binary(max_size=150).map(lambda b: b.replace(b"\n", b"")))
    ),
    cuts=st.lists(st.integers(0, 1500), max_size=4),
    piece=st.integers(1, 300),
)
def test_a_log_that_is_cut_anywhere_comes_out_whole_and_once(lines, cuts, piece):
    stream, nanoseconds = b"", 0
    for pause, text in lines:
        nanoseconds += pause  # some lines share a time
        stream += b"2027-01-02T03:04:05.%09dZ %s\n" % (nanoseconds, text)
    output = []
    log = spod["Log"](b"3: ", output.append)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(log.copy.__globals__, "CHUNK", 64)  # so that long lines are written in parts
        for cut in cuts:
            with pytest.raises(ConnectionResetError):
                log.copy(Cut(stream[:cut], piece))
        log.copy(io.BytesIO(stream))
    assert b"".join(output) == b"".join(b"3: %s\n" % text for _, text in lines)


def test_lines_that_are_filed_out_of_order_are_not_repeated():
    stream = b"2027-01-02T03:04:05.000000002+01:00 out\n2027-01-02T03:04:04.999999999+01:00 err"
    output = []
    log = spod["Log"](b"", output.append)
    for _ in range(2):
        log.copy(io.BytesIO(stream))
    assert b"".join(output) == b"out\nerr"
    assert log.since == "2027-01-02T03:04:04+01:00"


@pytest.mark.parametrize("text", ["2048", "2G", "2gi", " 2 GB", "2097152K"])
def test_memory_as_people_type_it(text):
    assert spod["memory"](text) == 2048


def test_the_files_that_sbridge_writes_out_need_no_package(tmp_path):
    (tmp_path / "job_submit.lua").write_text("-- the site's own")
    subprocess.run([sys.executable, "-m", "bridge", "plugins", tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(path.name for path in PLUGINS.iterdir())
    assert (tmp_path / "job_submit.lua").read_text() == "-- the site's own"
    assert b"--image" in subprocess.check_output([sys.executable, "-IS", tmp_path / "spod", "--help"])
