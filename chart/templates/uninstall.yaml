{{- /* It runs once the bridge has lost its rights, and so cannot put the taints back. */}}
{{- $name := "sbridge-uninstall" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "list" "patch") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sbridge.namespaced" (list . $name) | nindent 2 }}
  annotations: {{ toJson $hook }}
{{ include "sbridge.grant" (dict "root" . "name" $name "rules" (list $rule) "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "sbridge.namespaced" (list . $name) | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  activeDeadlineSeconds: 240
  {{- include "sbridge.job" (dict "root" . "account" $name "args" (list "untaint")) | nindent 2 }}
