import pytest

from bridge.kube.device_selectors import conditions_of
from bridge.model.devices import Device, DeviceId, DeviceRequest, choose
from bridge.model.errors import Refusal
from bridge.model.job import Allotment
from bridge.model.resources import gres_for, gres_in, use_table
from bridge.model.size import Size
from bridge.settings import load_settings

GPU = "class/gpu.nvidia.com"
DEVICES = [Device(DeviceId("d", "p", f"gpu-{n}"), GPU, n) for n in range(4)]


@pytest.mark.parametrize(
    ("indexes", "taken", "exact", "chosen"),
    [
        ((1, 3), [], True, [1, 3]),
        ((1, 3), [3], False, [1]),
        ((), [0], False, [1, 2]),
        ((), [], True, None),
        ((1, 7), [], True, None),
    ],
    ids=["slurms", "held", "no-indexes", "no-indexes-beside-batch-jobs", "unpublished"],
)
def test_choosing_devices(indexes, taken, exact, chosen):
    allotments = [Allotment("n", Size(), (("gpu:a100", indexes),))]
    held = [DEVICES[n].id for n in taken]
    found = choose(DeviceRequest("r", GPU, 2), DEVICES, allotments, held, must_be_exact=exact)
    assert found == (chosen and [DEVICES[n].id for n in chosen])


def test_selectors_are_equalities_or_are_refused():
    def conditions(expression):
        return dict(conditions_of([{"cel": {"expression": expression}}]))

    text = "device.driver=='d' &&\n (device.attributes[\"d\"].index == 3)"
    text += " && device.attributes['e']['on'] == true"
    assert conditions(text) == {"driver": "d", "d/index": 3, "e/on": True}
    for other in ("device.driver != 'd'", "device.driver == 'a' || true", "!(device.driver == 'a')"):
        with pytest.raises(Refusal, match="cannot be honoured"):
            conditions(other)


def test_the_default_table():
    resources = {"amd.com/gpu": 2, "nvidia.com/mig-1g.5gb": 7, "nvidia.com/gpu.shared": 4, "example.com/x": 1}
    assert gres_in(resources.items()) == (("gpu", 2), ("gpu:1g.5gb", 7), ("shard", 4))
    assert gres_in([(GPU, 8)], "NVIDIA A100-SXM4-80GB") == (("gpu:nvidia_a100-sxm4-80gb", 8),)


def test_a_site_adds_to_the_table_as_people_type_it():
    try:
        load_settings(
            slurm_url="http://x", gres=" example.com/fpga = fpga,\r\nnvidia.com/mig-*=gpu:a_*,model/*=\r"
        )
        found = map(gres_for, ["example.com/fpga", "nvidia.com/mig-1g", "model/A100", "nvidia.com/gpu"])
        assert list(found) == ["fpga", "gpu:a_1g", None, "gpu"]
        with pytest.raises(Refusal, match=r"SBRIDGE_GRES.*'fpga' is not RESOURCE=GRES"):
            load_settings(slurm_url="http://x", gres="fpga")
    finally:
        use_table({})
