apiVersion: batch/v1
kind: CronJob
metadata:
  name: quorate-backup
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          # Not the nodes' labels, or the Services would lead to it.
          labels:
            app.kubernetes.io/name: quorate-backup
            app.kubernetes.io/instance: quorate
        spec:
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
              image: quorate:0.1.0
              imagePullPolicy: IfNotPresent
              workingDir: /backups
              # A backup needs one node throughout, so it cannot go through the Service.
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
                    http://quorate-0.quorate-peers.$(POD_NAMESPACE).svc:15672
                    http://quorate-1.quorate-peers.$(POD_NAMESPACE).svc:15672
                    http://quorate-2.quorate-peers.$(POD_NAMESPACE).svc:15672
                - {name: KEEP, value: "7"}
                - {name: QUORATE_USER, value: admin}
                - {name: QUORATE_PASSWORD_FILE, value: /etc/quorate/secrets/admin-password}
              resources:
                requests: {cpu: 250m, memory: 1Gi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: secrets, mountPath: /etc/quorate/secrets, readOnly: true}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: quorate-backups}
            - name: secrets
              secret:
                secretName: quorate
                items: [{key: admin-password, path: admin-password}]
                defaultMode: 288 # 0440
