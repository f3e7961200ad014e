"""The wheel works away from the checkout."""

import subprocess
import sys
import zipfile

from tests.support.bridge_process import CHECKOUT


def python(*argv, cwd):
    return subprocess.run([sys.executable, *argv], cwd=cwd, check=True, capture_output=True, text=True).stdout


def files(directory):
    found = (path for path in directory.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(directory) for path in found}


def test_the_wheel_has_every_file_and_finds_its_own(tmp_path):
    python("-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=CHECKOUT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
        assert any(name.endswith("licenses/LICENSE") for name in wheel.namelist())

    package = tmp_path / "bridge"
    assert files(CHECKOUT / "bridge") <= files(package)
    assert files(CHECKOUT / "crds") == files(package / "crds")
    crds = python("-c", "import bridge.lab.lifecycle as lab; print(lab.crds_directory())", cwd=tmp_path)
    assert crds.strip() == str(package / "crds")
    python("-m", "bridge", "plugins", "out", cwd=tmp_path)
    assert (tmp_path / "out/spod").read_bytes() == (CHECKOUT / "slurm_plugins/spod").read_bytes()
