apiVersion: batch/v1
kind: CronJob
metadata:
  name: quorate-backup
spec:
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - name: backup
              env:
                # A patch puts its variables first, and URLS needs this one before it.
                - name: POD_NAMESPACE
                - name: URLS
                  value: >-
                    https://quorate-0.quorate-peers.$(POD_NAMESPACE).svc:15671
                    https://quorate-1.quorate-peers.$(POD_NAMESPACE).svc:15671
                    https://quorate-2.quorate-peers.$(POD_NAMESPACE).svc:15671
                - {name: QUORATE_CA_FILE, value: /etc/quorate/tls/ca.crt}
              volumeMounts:
                - {name: tls, mountPath: /etc/quorate/tls, readOnly: true}
          volumes:
            - name: tls
              secret:
                secretName: quorate-tls
                items: [{key: ca.crt, path: ca.crt}]
                defaultMode: 288 # 0440
