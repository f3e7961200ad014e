# promtool test rules monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy leader and its standby raise nothing
    interval: 1m
    input_series:
      - {series: 'sbridge_leader{job="b", instance="1"}', values: 1x90}
      - {series: 'sbridge_leader{job="b", instance="2"}', values: 0x90}
      - {series: 'sbridge_slurm_poll_age_seconds{job="b"}', values: 0.1x90}
      - {series: 'sbridge_kubernetes_up{job="b"}', values: 1x90}
      - {series: 'sbridge_drift{job="b", kind="orphan_jobs"}', values: 0x85 1x3 0}
      - {series: 'sbridge_gpus{job="b", state="stranded"}', values: 1x90}
      - {series: 'sbridge_gpus{job="b", state="pods"}', values: 31x90}
      - {series: 'sbridge_slurm_errors_total{job="b", request="job", kind="refused"}', values: 0+50x90}
      - {series: 'sbridge_slurm_request_seconds_count{job="b", request="job"}', values: 0+100x90}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 89m, exp_samples: []}
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'sbridge_slurm_poll_age_seconds{job="b"}', values: 0+60x90}
      - {series: 'sbridge_kubernetes_up{job="b"}', values: 0x90}
      - {series: 'sbridge_drift{job="b", kind="vanished_jobs"}', values: 9x90}
      - {series: 'sbridge_drift{job="b", kind="stuck_pods"}', values: 1x90}
      - {series: 'sbridge_slurm_errors_total{job="b", request="job", kind="unavailable"}', values: 0+50x90}
      - {series: 'sbridge_slurm_request_seconds_count{job="b", request="job"}', values: 0+100x90}
      - {series: 'sbridge_failed_launches_total{job="b", queue="q", step="bind"}', values: 0+2x90}
      - {series: 'sbridge_work_queue_depth{job="b"}', values: 900x90}
      - {series: 'sbridge_oldest_wait_seconds{job="b", queue="q"}', values: 90000x90}
      - {series: 'sbridge_gpus{job="b", state="stranded"}', values: 8x90}
      - {series: 'sbridge_gpus{job="b", state="pods"}', values: 24x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 89m
        exp_samples:
          - {labels: '{alertname="SbridgeNotScheduling"}', value: 1}
          - {labels: '{alertname="SbridgeSlurmUnreachable"}', value: 1}
          - {labels: '{alertname="SbridgeKubernetesUnreachable"}', value: 1}
          - {labels: '{alertname="SbridgeJobsVanished"}', value: 1}
          - {labels: '{alertname="SbridgeDrift"}', value: 1}
          - {labels: '{alertname="SbridgeSlurmErrors"}', value: 1}
          - {labels: '{alertname="SbridgeLaunchesFailing"}', value: 1}
          - {labels: '{alertname="SbridgeFallingBehind"}', value: 1}
          - {labels: '{alertname="SbridgeLongWait"}', value: 1}
          - {labels: '{alertname="SbridgeGpusStranded"}', value: 1}
