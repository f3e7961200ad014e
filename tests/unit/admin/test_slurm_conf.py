from bridge.admin.doctor import slurm_conf
from bridge.model.site import SlurmNode
from bridge.model.size import Size
from bridge.settings import Settings
from tests.support.model import NODE_SIZE

GOOD = """\
SlurmUser=slurm
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
"""
NODE = SlurmNode("n0", NODE_SIZE, Size(), frozenset(), frozenset(["IDLE"]))


def problems(text, **settings):
    checks = slurm_conf.examine(slurm_conf.parse(text), Settings(slurm_url="x", **settings), [NODE])
    return {check.name for check in checks if check.verdict in ("warning", "FAILED")}


def test_a_good_file_however_it_is_written():
    assert problems(GOOD) == problems(GOOD.upper().replace("\n", " # why\r\n").replace("=", " = ")) == set()


def test_enforcement_that_slurm_implies_counts():
    assert problems(GOOD.replace("associations,limits,qos", "safe,qos")) == set()
    assert problems(GOOD.replace("associations,limits,qos", "all")) == set()


def test_each_missing_setting_is_named():
    for line in GOOD.splitlines():
        assert problems(GOOD.replace(line, f"#{line}")) == {line.partition("=")[0]}


def test_a_label_is_unsafe_unless_slurm_selects_by_it():
    assert problems(GOOD, slurm_mcs_label="pods") == {"gpu sharing"}
    with_plugin = GOOD + "MCSPlugin=mcs/label\n"
    assert problems(with_plugin + "MCSParameters=noselect", slurm_mcs_label="pods") == {"gpu sharing"}
    assert problems(with_plugin + "MCSParameters=ondemand,select", slurm_mcs_label="pods") == set()
