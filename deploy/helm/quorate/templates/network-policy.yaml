apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "quorate.name" . }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "quorate.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range include "quorate.clientPorts" . | fromYamlArray }}
        - port: {{ .port }}
        {{- end }}
    - ports:
        - port: 25672
      from:
        - podSelector:
            matchLabels: {{- include "quorate.labels" . | nindent 14 }}
