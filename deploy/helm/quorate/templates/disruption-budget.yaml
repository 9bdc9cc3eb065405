apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "quorate.name" . }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "quorate.labels" . | nindent 6 }}
