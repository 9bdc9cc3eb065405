{{- if .Values.prometheus.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "quorate.name" . }}
  labels: {{ merge (include "quorate.labels" . | fromYaml) .Values.prometheus.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "quorate.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "quorate.name" . }}-metrics
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "quorate.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 15692
{{- end }}
