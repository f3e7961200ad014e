{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "sbridge.namespaced" (list . "sbridge") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge $metadata (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sbridge}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}
