"""The public names of annotations, labels and taints."""

SCHEDULER = "sbridge"
GROUP = "sbridge.dev"
PREFIX = f"{GROUP}/"

QUEUE = PREFIX + "queue"
GANG = PREFIX + "group"
GANG_SIZE = PREFIX + "group-size"

# Written by the bridge.
JOB_ID = PREFIX + "job-id"
STAMP = PREFIX + "binding"
IDLE = PREFIX + "Idle"  # a pod's condition

# On the pods of spod. They have a prefix of their own, since they are not options.
SPOD_STEP = f"spod.{PREFIX}step"
SPOD_JOB = f"spod.{PREFIX}job"  # a label

# On nodes. MANAGED is both a label and a taint.
MANAGED = PREFIX + "managed"
SLURM_NAME = PREFIX + "slurm-name"
