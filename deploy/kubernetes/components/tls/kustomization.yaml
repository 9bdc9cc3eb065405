# TLS for clients and between nodes, with the certificate in the Secret quorate-tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: stateful-set.yaml
  - {path: cron-job.yaml, target: {kind: CronJob, name: quorate-backup}}
  - target: {kind: Service, name: quorate}
    patch: |-
      - op: replace
        path: /spec/ports
        value: [{name: amqps, port: 5671}, {name: streams, port: 5551}, {name: https, port: 15671}]
  - target: {kind: NetworkPolicy, name: quorate}
    patch: |-
      - op: replace
        path: /spec/ingress/0/ports
        value: [{port: 5671}, {port: 5551}, {port: 15671}]
