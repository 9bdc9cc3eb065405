# The image as a Compose file for RabbitMQ would run it.
apiVersion: v1
kind: Pod
metadata:
  name: alone
spec:
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: quorate
      image: quorate
      env:
        - {name: RABBITMQ_DEFAULT_USER, value: app}
        - {name: RABBITMQ_DEFAULT_PASS, value: change-me}
        - {name: RABBITMQ_DEFAULT_VHOST, value: shop}
      readinessProbe:
        httpGet: {path: /readyz, port: 15672}
        periodSeconds: 1
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: data, mountPath: /var/lib/quorate}]
  volumes:
    - {name: data, emptyDir: {}}
