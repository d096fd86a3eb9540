{{/* The name of the release's objects. It leaves room for the suffix -admin. */}}
{{- define "toolgate.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 57 | trimSuffix "-" -}}
{{- end -}}

{{- define "toolgate.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "toolgate.labels" -}}
{{ include "toolgate.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{/* toolgate.yaml: the user's config, and the keys that the rest of the chart relies on. */}}
{{- define "toolgate.config" -}}
{{- $own := dict
  "listen" "0.0.0.0:8900"
  "admin_listen" "0.0.0.0:8080"
  "data_dir" "/data"
  "database" "${TOOLGATE_DATABASE}"
  "public_url" (printf "https://%s" (required "set host to the name by which agents reach the gate" .Values.host))
  "trusted_proxies" (required "set trustedProxies to the addresses of the proxies in front of the gate" (.Values.trustedProxies | default nil))
-}}
{{- $config := .Values.config | default dict -}}
{{- range concat (keys $own | sortAlpha) (list "grpc_listen" "tls" "admin_tls") -}}
{{- if hasKey $config . -}}
{{- fail (printf "remove config.%s: the chart decides it, as values.yaml describes" .) -}}
{{- end -}}
{{- end -}}
{{- if (.Values.grpc).enabled -}}
{{- $_ := set $own "grpc_listen" "0.0.0.0:8081" -}}
{{- end -}}
{{- merge $own $config | toYaml -}}
{{- end -}}
