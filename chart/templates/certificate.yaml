{{- if not .Values.tls.existingSecret }}
{{- $name := "sbridge-tls" }}
{{- $hosts := prepend .Values.tls.extraNames (printf "sbridge.%s.svc" .Release.Namespace) }}
{{- $args := concat (list "certificate" (print .Release.Namespace "/" $name)) $hosts }}
{{- $job := include "sbridge.job" (dict "root" . "account" $name "args" $args) }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $name) "verbs" (list "get" "patch") }}
# The jobs below fill it, so no key passes through Helm.
apiVersion: v1
kind: Secret
metadata: {{- include "sbridge.namespaced" (list . $name) | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sbridge.namespaced" (list . $name) | nindent 2 }}
{{ include "sbridge.grant" (dict "root" . "name" $name "rules" (list $rule) "namespace" .Release.Namespace) }}
---
# A Job cannot be changed, so its name follows its spec.
apiVersion: batch/v1
kind: Job
metadata: {{- include "sbridge.namespaced" (list . (print $name "-" (sha256sum $job | trunc 8))) | nindent 2 }}
spec: {{- $job | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "sbridge.namespaced" (list . $name) | nindent 2 }}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- $job | nindent 6 }}
{{- end }}
