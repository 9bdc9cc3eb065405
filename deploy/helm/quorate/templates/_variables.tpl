{{- define "quorate.ownVariables" -}}
QUORATE_CLUSTER_SECRET_FILE: /etc/quorate/secrets/cluster-secret
QUORATE_STOP_WAIT: {{ int64 .Values.stopWaitSeconds }}s
QUORATE_ADMIN_USER: {{ quote .Values.adminUser }}
QUORATE_ADMIN_PASSWORD_FILE: /etc/quorate/secrets/admin-password
QUORATE_USER: {{ quote .Values.adminUser }}
QUORATE_PASSWORD_FILE: /etc/quorate/secrets/admin-password
{{- with .Values.streamAdvertise }}
QUORATE_{{ $.Values.tls.enabled | ternary "STREAMS" "STREAM" }}_ADVERTISE: {{ quote . }}
{{- end }}
{{- range include "quorate.optionalPorts" . | fromYamlArray }}
QUORATE_{{ .name | replace "-" "_" | upper }}_LISTEN: 0.0.0.0:{{ .port }}
{{- end }}
{{- if .Values.tls.enabled }}
QUORATE_AMQP_LISTEN: "off"
QUORATE_AMQPS_LISTEN: 0.0.0.0:5671
QUORATE_STREAM_LISTEN: "off"
QUORATE_STREAMS_LISTEN: 0.0.0.0:5551
QUORATE_HTTP_LISTEN: 127.0.0.1:15672
QUORATE_HTTPS_LISTEN: 0.0.0.0:15671
QUORATE_TLS_CERT_FILE: /etc/quorate/tls/tls.crt
QUORATE_TLS_KEY_FILE: /etc/quorate/tls/tls.key
QUORATE_CLUSTER_TLS_CERT_FILE: /etc/quorate/tls/tls.crt
QUORATE_CLUSTER_TLS_KEY_FILE: /etc/quorate/tls/tls.key
QUORATE_CLUSTER_TLS_CA_FILE: /etc/quorate/tls/ca.crt
{{- end }}
{{- end }}

{{/* The variables that are the same in every pod. The user's settings win. */}}
{{- define "quorate.variables" -}}
{{- $variables := include "quorate.ownVariables" . | fromYaml }}
{{- range $setting, $value := .Values.settings }}
{{- if has $setting (list "cluster-advertise" "data-dir" "node-name" "peers" "stop-wait" "zone") }}
{{- fail (printf "settings.%s is the chart's to set" $setting) }}
{{- end }}
{{- $_ := set $variables (print "QUORATE_" ($setting | replace "-" "_" | upper)) $value }}
{{- end }}
{{- toJson $variables }}
{{- end }}
