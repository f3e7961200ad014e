# Prometheus alert rules for sbridge. They assume one bridge for each value of `job`.
groups:
  - name: sbridge
    rules:
      - alert: SbridgeNotScheduling
        expr: max by (job) (sbridge_leader) == 0 or absent(sbridge_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of sbridge is scheduling.
          description: New pods wait, and running pods are not affected. Read its log, and run `sbridge doctor`.
      - alert: SbridgeSlurmUnreachable
        expr: sbridge_slurm_poll_age_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: sbridge cannot poll Slurm.
          description: Nothing starts, and preempted pods do not stop. Run `sbridge doctor`.
      - alert: SbridgeKubernetesUnreachable
        expr: sbridge_kubernetes_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: sbridge cannot watch Kubernetes.
          description: Finished pods keep their allocations. Run `sbridge doctor`.
      - alert: SbridgeJobsVanished
        expr: sbridge_drift{kind="vanished_jobs"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} jobs vanished from Slurm, and their pods run on."
          description: Look with `sbridge reconcile`, then stop the pods with `--apply`.
      - alert: SbridgeDrift
        expr: sbridge_drift{kind!="vanished_jobs"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Slurm and Kubernetes disagree: {{ $value }} {{ $labels.kind }}."
          description: Run `sbridge reconcile`.
      - alert: SbridgeSlurmErrors
        expr: >-
          sum by (job, request) (rate(sbridge_slurm_errors_total{kind="unavailable"}[5m]))
          / sum by (job, request) (rate(sbridge_slurm_request_seconds_count[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the {{ $labels.request }} calls to Slurm get no answer."
          description: Check slurmrestd, slurmctld and slurmdbd with `sbridge doctor`.
      - alert: SbridgeLaunchesFailing
        expr: sum by (job, queue, step) (increase(sbridge_failed_launches_total[10m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Gangs of queue {{ $labels.queue }} keep failing at the step {{ $labels.step }}."
          description: "`sbridge queue -A` shows which, and `sbridge explain` says why."
      - alert: SbridgeFallingBehind
        expr: sbridge_work_queue_depth > 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: sbridge does not keep up with its gangs.
          description: Check its CPU limit, and how long its calls to Slurm take.
      - alert: SbridgeLongWait
        expr: sbridge_oldest_wait_seconds > 86400
        labels: {severity: info}
        annotations:
          summary: "A gang has waited over a day in queue {{ $labels.queue }}."
          description: "`sbridge queue -A` shows which, and `sbridge explain` says why."
      - alert: SbridgeGpusStranded
        expr: sbridge_gpus{state="stranded"} / ignoring (state) sum without (state) (sbridge_gpus) > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Over a tenth of the GPUs are free on nodes that have no free CPU or memory.
          description: "`sbridge nodes` shows where. Consider MaxCPUsPerNode on partitions without GPUs."
