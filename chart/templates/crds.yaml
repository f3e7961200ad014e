{{- /* Not in the chart's crds/, which Helm 3 never upgrades and Helm 4 applies over what is there. */}}
{{- $api := "apiextensions.k8s.io/v1" }}

{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $found := lookup $api $crd.kind "" $crd.metadata.name }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found }}
{{- if or (not $found) (and (eq $release $.Release.Name) (eq $namespace $.Release.Namespace)) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- /*
Other projects define PodGroup too. It is created only if Helm can see that there is none, which `helm template`
cannot, and as a hook, which is no part of the release and so is never changed or deleted.
*/}}
{{- $crd := .Files.Get "files/crds/podgroup/podgroups.yaml" | fromYaml }}
{{- if and .Values.crds.podGroup (lookup "v1" "Namespace" "" "kube-system") (not (lookup $api $crd.kind "" $crd.metadata.name)) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade"))) | toYaml }}
{{- end }}
