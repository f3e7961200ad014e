"""Gives the image the lab's Slurm configuration. It has no nodes: the bridge registers kind's."""

import subprocess
from pathlib import Path

from bridge.lab import slurm_config

extra = "PartitionName=pods Default=YES\nPreemptParameters=send_user_signal"
for name, text in slurm_config.files([], "head", "mariadb", extra).items():
    Path("/etc/slurm", name).write_text(text)
Path("database.sql").write_text(slurm_config.DATABASE_SQL)
Path("accounts.sh").write_text(slurm_config.ACCOUNTS_SH)

# The key is made at the first start, in a volume.
key = Path("/var/lib/keys/jwt.key")
key.parent.mkdir()
key.touch()
Path("/etc/slurm/jwt.key").symlink_to(key)
subprocess.run(["sh", "-ec", slurm_config.PREPARE_SH], check=True)
