"""The lab as a site for tests. Another kind of site offers the same few attributes, `login` and `tidy`."""

import contextlib
import os
import warnings
from pathlib import Path
from unittest import mock

from bridge.lab import lifecycle
from bridge.lab.host import RUN, LabError, wait_for
from bridge.lab.kube_config import KUBECONFIG
from bridge.lab.running import Lab, source_digest
from bridge.lab.sandbox import in_network
from bridge.lab.shape import HEAD, Shape
from tests.support import sweep
from tests.support.cluster import Cluster

QUICK_SLURM = "SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1"
_FINGERPRINT = RUN / "slurm-fingerprint"


class LabSite:
    """It also has the methods of the running `Lab`: stop, kill, freeze, put, add_slurm_conf and so on."""

    kubeconfig = KUBECONFIG
    address = HEAD

    def __init__(self, release):
        self.shape = Shape(release, extra_slurm_conf=QUICK_SLURM)
        self.release = release
        self.has_external_nodes = self.shape.has_external_nodes
        self.generation = 0
        """Grows each time the lab is replaced, which strands whatever ran on the old one's network."""
        self._lab = None
        self._is_ours = False
        self._inside = contextlib.ExitStack()
        self._machine_environment = dict(os.environ)
        self._machine_network = os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    def __getattr__(self, name):
        return getattr(self._lab, name)

    @property
    def environment(self):
        return self._machine_environment | self._lab.environment

    def login(self, user="root", node=None):
        return self._lab.login(user, node=node)

    def open(self):
        """Attach to the lab that is up if it is the right one, or start one."""
        with contextlib.suppress(TypeError):  # described by other code
            self._lab = Lab.find()
        found = self._lab
        if not (
            found and (found.shape, found.digest) == (self.shape, source_digest()) and _FINGERPRINT.exists()
        ):
            self.replace()
            return
        self._enter()
        self.tidy(thorough=True)
        Cluster(self).install_crds(lifecycle.crds_directory())

    def close(self):
        self._inside.close()
        os.close(self._machine_network)
        if self._is_ours and os.environ.get("SBRIDGE_KEEP_LAB") != "1":
            lifecycle.down()

    def replace(self):
        """Start afresh, with an empty ledger and job ids from 1. It takes some seconds."""
        self._inside.close()
        lifecycle.down()
        self._is_ours = True
        self.generation += 1
        self._lab = lifecycle.up(self.shape)
        self._enter()
        _FINGERPRINT.write_text(sweep.slurm_fingerprint(Cluster(self)))

    def spoil(self):
        """Have the lab replaced after this test, which does what no sweep can undo."""
        _FINGERPRINT.write_text("")

    def tidy(self, cluster=None, *, thorough=False):
        """Make the lab as good as new: by sweeping if that works, else by replacing it."""
        try:
            cluster = cluster or Cluster(self)
            if self._lab.restore():
                wait_for("the API server", cluster.is_ready, 30)
            if thorough:
                sweep.remove_admission(cluster)
                sweep.remove_lease(cluster)
            sweep.remove_objects(cluster, cluster.cluster_wide_kinds() if thorough else cluster.created_kinds)
            sweep.end_jobs(cluster)
            sweep.reset_kubernetes_nodes(cluster, self.shape.nodes)
            sweep.reset_slurm_nodes(cluster, self.shape.nodes)
            if sweep.slurm_fingerprint(cluster) == _FINGERPRINT.read_text():
                return
        except (AssertionError, KeyError, LabError, OSError) as error:
            warnings.warn(f"replacing the lab, which could not be swept: {error}", stacklevel=1)
        self.replace()

    @contextlib.contextmanager
    def outside(self):
        """Go back to the machine's own network, to install a package for instance."""
        with in_network(Path(f"/proc/self/fd/{self._machine_network}")):
            yield self._machine_environment

    def _enter(self):
        self._inside.enter_context(self._lab.sandbox.network())
        self._inside.enter_context(mock.patch.dict(os.environ, self._lab.environment))
