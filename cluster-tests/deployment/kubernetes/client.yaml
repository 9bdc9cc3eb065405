apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  terminationGracePeriodSeconds: 0
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: client
      image: quorate-client
      env:
        - name: PASSWORD
          valueFrom: {secretKeyRef: {name: quorate, key: admin-password}}
        - {name: AMQP_URLS, value: "amqp://admin:$(PASSWORD)@quorate:5672/%2F"}
        - {name: SSL_CERT_FILE, value: /tls/ca.crt}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: tls, mountPath: /tls}]
  volumes:
    - {name: tls, secret: {secretName: quorate-tls, optional: true}}
