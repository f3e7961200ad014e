apiVersion: v1
kind: Service
metadata: {{- include "sbridge.namespaced" (list . "sbridge") | nindent 2 }}
spec:
  selector: {{- include "sbridge.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: admission, port: 443, targetPort: admission}
{{- with .Values.spod.service }}
---
apiVersion: v1
kind: Service
metadata: {{- include "sbridge.namespaced" (list $ "sbridge-api") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  selector: {{- include "sbridge.selector" $ | nindent 4 }}
  ports:
    - name: api
      port: {{ .port }}
      targetPort: api
      {{- with .nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sbridge.namespaced" (list . "sbridge") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "sbridge.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "sbridge.selector" . | nindent 14 }}
    {{- range $port := list "admission" "api" "http" }}
    - ports: [{port: {{ $port }}}]
      from: {{ get $.Values.networkPolicy (print $port "From") | toJson }}
    {{- end }}
{{- end }}
