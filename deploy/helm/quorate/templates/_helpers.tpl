{{/* A parent chart's own resources may be named after the release. */}}
{{- define "quorate.name" -}}
{{- $name := contains "quorate" .Release.Name | ternary .Release.Name (print .Release.Name "-quorate") -}}
{{- /* Kubernetes adds 11 characters to a StatefulSet's name in a label of at most 63. */ -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,51}$" $name) -}}
{{- fail (printf "%s must start with a letter, and have no dot and at most 52 characters: choose another release name" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "quorate.labels" -}}
app.kubernetes.io/name: quorate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quorate.secretName" -}}
{{ .Values.secretName | default (include "quorate.name" .) }}
{{- end }}

{{/* Each has the name of its listener. */}}
{{- define "quorate.optionalPorts" -}}
{{- $tls := .Values.tls.enabled }}
{{- /* An upgrade with --reuse-values may lack the key. */}}
{{- $on := .Values.protocols | default dict }}
{{- if $on.mqtt }}
- {{ $tls | ternary "{name: mqtts, port: 8883}" "{name: mqtt, port: 1883}" }}
{{- end }}
{{- if $on.stomp }}
- {{ $tls | ternary "{name: stomps, port: 61614}" "{name: stomp, port: 61613}" }}
{{- end }}
{{- if $on.webMqtt }}
- {{ $tls | ternary "{name: web-mqtts, port: 15676}" "{name: web-mqtt, port: 15675}" }}
{{- end }}
{{- if $on.webStomp }}
- {{ $tls | ternary "{name: web-stomps, port: 15673}" "{name: web-stomp, port: 15674}" }}
{{- end }}
{{- end }}

{{- define "quorate.clientPorts" -}}
{{- if .Values.tls.enabled -}}
- {name: amqps, port: 5671}
- {name: streams, port: 5551}
- {name: https, port: 15671}
{{- else -}}
- {name: amqp, port: 5672}
- {name: stream, port: 5552}
- {name: http, port: 15672}
{{- end }}
{{- include "quorate.optionalPorts" . }}
{{- end }}

{{/* Quotes a value for 'env', where Kubernetes would expand $(NAME). */}}
{{- define "quorate.literal" -}}
{{ kindIs "string" . | ternary . (int64 .) | toString | replace "$" "$$" | quote }}
{{- end }}
