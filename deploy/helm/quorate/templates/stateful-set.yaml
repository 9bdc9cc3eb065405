{{- $name := include "quorate.name" . }}
{{- $domain := print $name "-peers.$(POD_NAMESPACE).svc:25672" }}
{{- $probe := .Values.tls.enabled | ternary "port: https, scheme: HTTPS" "port: http" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "quorate.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "quorate.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- range $key, $value := pick .Values "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.stopWaitSeconds 60 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "quorate.labels" . | nindent 14 }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "quorate.labels" . | nindent 14 }}
      containers:
        - name: quorate
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: QUORATE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: QUORATE_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
            - name: QUORATE_PEERS
              value: >-
                {{ $name }}-0={{ $name }}-0.{{ $domain }},
                {{ $name }}-1={{ $name }}-1.{{ $domain }},
                {{ $name }}-2={{ $name }}-2.{{ $domain }}
            - name: QUORATE_CLUSTER_ADVERTISE
              value: $(QUORATE_NODE_NAME).{{ $domain }}
            {{- if not (hasKey .Values.settings "cluster-listen") }}
            - {name: QUORATE_CLUSTER_LISTEN, value: "[$(POD_IP)]:25672"}
            {{- end }}
            {{- range $variable, $value := include "quorate.variables" . | fromYaml }}
            - {name: {{ $variable }}, value: {{ include "quorate.literal" $value }}}
            {{- end }}
          ports:
            {{- range include "quorate.clientPorts" . | fromYamlArray }}
            - {name: {{ .name }}, containerPort: {{ .port }}}
            {{- end }}
            - {name: metrics, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
          startupProbe:
            httpGet: {path: /livez, {{ $probe }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
            terminationGracePeriodSeconds: 30
          livenessProbe:
            httpGet: {path: /livez, {{ $probe }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, {{ $probe }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          lifecycle:
            preStop:
              exec: {command: [sleep, "3"]}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/quorate}
            - {name: secrets, mountPath: /etc/quorate/secrets, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/quorate/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: secrets
          secret:
            secretName: {{ include "quorate.secretName" . | quote }}
            defaultMode: 288
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ .Values.tls.secretName | default (print $name "-tls") | quote }}
            defaultMode: 288
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
