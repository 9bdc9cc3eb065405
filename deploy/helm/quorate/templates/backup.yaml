{{- if .Values.backup.enabled }}
{{- $name := include "quorate.name" . }}
{{- $scheme := .Values.tls.enabled | ternary "https" "http" }}
{{- $domain := print $name "-peers.$(POD_NAMESPACE).svc:" (.Values.tls.enabled | ternary "15671" "15672") -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- /* A CronJob's name has at most 52 characters. */}}
  name: {{ trunc 45 $name }}-backup
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels:
            app.kubernetes.io/name: quorate-backup
            app.kubernetes.io/instance: {{ quote .Release.Name }}
        spec:
          {{- range $key, $value := pick .Values "nodeSelector" "tolerations" }}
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
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: backup
              image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              workingDir: /backups
              command:
                - sh
                - -euc
                - |
                  for url in $URLS; do
                    rm -rf unfinished
                    quorate backup --url "$url" unfinished || continue
                    mv -T unfinished "backup-$(date -u +%Y%m%dT%H%M%S.%3NZ)"
                    sync .
                    ls -d backup-* | head -n "-$KEEP" | xargs -r rm -rf
                    exit 0
                  done
                  exit 1
              env:
                - name: POD_NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
                - name: URLS
                  value: >-
                    {{ $scheme }}://{{ $name }}-0.{{ $domain }}
                    {{ $scheme }}://{{ $name }}-1.{{ $domain }}
                    {{ $scheme }}://{{ $name }}-2.{{ $domain }}
                - {name: KEEP, value: {{ include "quorate.literal" .Values.backup.keep }}}
                - {name: QUORATE_USER, value: {{ include "quorate.literal" .Values.adminUser }}}
                - {name: QUORATE_PASSWORD_FILE, value: /etc/quorate/secrets/admin-password}
                {{- if .Values.tls.enabled }}
                - {name: QUORATE_CA_FILE, value: /etc/quorate/tls/ca.crt}
                {{- end }}
              resources: {{ toJson .Values.backup.resources }}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: secrets, mountPath: /etc/quorate/secrets, readOnly: true}
                {{- if .Values.tls.enabled }}
                - {name: tls, mountPath: /etc/quorate/tls, readOnly: true}
                {{- end }}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ .Values.backup.claimName | default (print $name "-backups") | quote }}}
            - name: secrets
              secret:
                secretName: {{ include "quorate.secretName" . | quote }}
                items: [{key: admin-password, path: admin-password}]
                defaultMode: 288
            {{- if .Values.tls.enabled }}
            - name: tls
              secret:
                secretName: {{ .Values.tls.secretName | default (print $name "-tls") | quote }}
                items: [{key: ca.crt, path: ca.crt}]
                defaultMode: 288
            {{- end }}
{{- end }}
