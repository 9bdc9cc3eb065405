apiVersion: v1
kind: Service
metadata:
  name: {{ include "quorate.name" . }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "quorate.labels" . | nindent 4 }}
  ports: {{- include "quorate.clientPorts" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "quorate.name" . }}-peers
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  publishNotReadyAddresses: true
  selector: {{- include "quorate.labels" . | nindent 4 }}
  ports:
    - {name: cluster, port: 25672}
