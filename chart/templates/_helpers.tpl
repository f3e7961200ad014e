{{/* A cluster has one bridge, so its objects have fixed names. */}}

{{/* Takes the context and the object's name. */}}
{{- define "sbridge.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
labels:
  app.kubernetes.io/name: sbridge
  app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end }}

{{- define "sbridge.namespaced" -}}
{{ include "sbridge.metadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "sbridge.selector" -}}
app.kubernetes.io/name: sbridge
app.kubernetes.io/component: bridge
{{- end }}

{{/*
A role and its binding to the service account of the same name. Takes the context as `root`, `name`, `rules`,
and optionally `annotations` and the `namespace` to which it is confined.
*/}}
{{- define "sbridge.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := include "sbridge.metadata" (list .root .name) | fromYaml | merge (pick . "namespace" "annotations") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account | default .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{/* What all of the chart's pods share. */}}
{{- define "sbridge.pod" -}}
enableServiceLinks: false {{- /* they would set SBRIDGE_* variables */}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{ pick .Values "tolerations" "nodeSelector" "priorityClassName" "hostAliases" | toYaml }}
{{- end }}

{{/* Slurm's nodes have no taint until the bridge has started. */}}
{{- define "sbridge.unmanaged" -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions: [{key: sbridge.dev/managed, operator: NotIn, values: ["true"]}]
{{- end }}

{{- define "sbridge.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container that has the bridge's settings and files. Takes the context and the settings. */}}
{{- define "sbridge.configured" -}}
{{- $root := first . -}}
{{ include "sbridge.container" $root }}
env:
  {{- range $name, $value := last . }}
  {{- if $value }}
  - {name: {{ $name }}, value: {{ replace "$" "$$" $value | toJson }}}
  {{- end }}
  {{- end }}
{{- with $root.Values.settingsSecret }}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
resources: {{- toYaml $root.Values.resources | nindent 2 }}
volumeMounts:
  - {name: slurm, mountPath: /etc/sbridge/slurm, readOnly: true}
  - {name: tls, mountPath: /etc/sbridge/tls, readOnly: true}
  {{- range $root.Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* The spec of a Job that runs `sbridge setup`. Takes the context as `root`, `account` and `args`. */}}
{{- define "sbridge.job" -}}
backoffLimit: 4
template:
  spec:
    restartPolicy: Never
    serviceAccountName: {{ .account }}
    {{- include "sbridge.pod" .root | nindent 4 }}
    affinity: {{- include "sbridge.unmanaged" .root | nindent 6 }}
    containers:
      - name: setup
        args: {{ prepend .args "setup" | toJson }}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        {{- include "sbridge.container" .root | nindent 8 }}
{{- end }}
