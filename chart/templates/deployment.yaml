{{- $slurm := .Values.slurm }}
{{- $settings := dict
  "SBRIDGE_SLURM_URL" (required "set slurm.url to where slurmrestd listens, such as http://slurm:6820" $slurm.url)
  "SBRIDGE_SLURM_USER" $slurm.user
  "SBRIDGE_SLURM_CONTROLLER" $slurm.controller
  (ternary "SBRIDGE_SLURM_TOKEN_FILE" "SBRIDGE_SLURM_JWT_KEY_FILE" (eq $slurm.credential "token"))
    (print "/etc/sbridge/slurm/" $slurm.credential)
  "SBRIDGE_SLURM_CA_FILE" (ternary "/etc/sbridge/slurm/ca.crt" "" $slurm.privateAuthority)
  "SBRIDGE_LEASE_NAMESPACE" .Release.Namespace
  "SBRIDGE_LISTEN" ":8080"
  "SBRIDGE_TLS_CERT_FILE" "/etc/sbridge/tls/tls.crt"
  "SBRIDGE_TLS_KEY_FILE" "/etc/sbridge/tls/tls.key"
  "SBRIDGE_TLS_CA_FILE" "/etc/sbridge/tls/ca.crt"
  "SBRIDGE_API_LISTEN" ":8444"
  "SBRIDGE_ADMISSION_LISTEN" ":8443"
  "SBRIDGE_ADMISSION_SERVICE" (print .Release.Namespace "/sbridge")
  "SBRIDGE_ADMISSION_NAME" "sbridge"
  "SBRIDGE_ADMISSION_OWNER" "sbridge"
}}
{{- range $name, $value := .Values.settings }}
{{- if get $settings $name }}
{{- fail (printf "settings.%s: the chart sets this itself; see its other values" $name) }}
{{- end }}
{{- /* toJson keeps a large number from becoming 1e+06. */}}
{{- $text := kindIs "float64" $value | ternary (toJson $value) (join "," $value) }}
{{- $_ := set $settings $name $text }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sbridge.namespaced" (list . "sbridge") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "sbridge.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sbridge.selector" . | nindent 8 }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "bridge") .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: sbridge
      {{- include "sbridge.pod" . | nindent 6 }}
      affinity:
        {{- include "sbridge.unmanaged" . | nindent 8 }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels: {{- include "sbridge.selector" . | nindent 20 }}
      # So that an upgrade to settings that do not work replaces nothing.
      initContainers:
        - name: check
          args: [setup, check]
          {{- include "sbridge.configured" (list . $settings) | nindent 10 }}
      containers:
        - name: bridge
          {{- include "sbridge.configured" (list . $settings) | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admission, containerPort: 8443}
            - {name: api, containerPort: 8444}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 1800
          # From then on it stays in the Service, because admission works while Slurm is down.
          readinessProbe:
            tcpSocket: {port: admission}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          # It answers admission until it has left the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
      volumes:
        - name: slurm
          secret: {secretName: {{ quote $slurm.secret }}, defaultMode: 288}
        - name: tls
          secret:
            secretName: {{ .Values.tls.existingSecret | default "sbridge-tls" | quote }}
            defaultMode: 288
            # Not the authority's key. The pod waits until these exist.
            items:
              {{- range list "tls.crt" "tls.key" "ca.crt" }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "sbridge.namespaced" (list . "sbridge") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "sbridge.selector" . | nindent 6 }}
