{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sbridge.namespaced" (list . "sbridge") | nindent 2 }}
{{ include "sbridge.grant" (dict "root" . "name" "sbridge" "rules" $rules.cluster) }}
{{ include "sbridge.grant" (dict "root" . "name" "sbridge" "rules" $rules.ownNamespace "namespace" .Release.Namespace) }}
{{- range .Values.spod.namespaces }}
{{- if eq . $.Release.Namespace }}
{{- fail "spod.namespaces must not include the bridge's own namespace, which holds Slurm's key" }}
{{- end }}
{{ include "sbridge.grant" (dict "root" $ "name" "sbridge-spod" "account" "sbridge" "rules" $rules.spodNamespace "namespace" .) }}
{{- end }}
