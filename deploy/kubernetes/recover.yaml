# Turns one volume into a cluster of one, which may lose messages. No kustomization includes it.
apiVersion: batch/v1
kind: Job
metadata:
  name: quorate-recover
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recover
          image: quorate:0.1.0
          args: [recover, --data-dir, /var/lib/quorate, --yes]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/quorate}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data-quorate-0}
