import json

import pytest
import yaml

from bridge.lab.kube_api import connection_settings
from tests.faults.churn import Churn
from tests.faults.proxy import Proxy


@pytest.fixture
def churn(cluster, bridge):
    workload = Churn(cluster)
    yield workload
    workload.stop()


@pytest.fixture
def to_slurm(site, cluster):
    proxy = Proxy(site.address, site.environment["SBRIDGE_SLURM_URL"])
    proxy.settings = {"SBRIDGE_SLURM_URL": proxy.url}
    yield proxy
    proxy.close()


@pytest.fixture
def to_kubernetes(site, cluster, tmp_path):
    server, tls, _ = connection_settings(site.kubeconfig)
    proxy = Proxy(site.address, server, tls)
    config = yaml.safe_load(site.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {"server": proxy.url}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    proxy.settings = {"KUBECONFIG": tmp_path / "kubeconfig"}
    yield proxy
    proxy.close()
