# MQTT over WebSockets, with TLS. List it after the component tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: quorate}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: QUORATE_WEB_MQTTS_LISTEN, value: "0.0.0.0:15676"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: web-mqtts, containerPort: 15676}}
  - target: {kind: Service, name: quorate}
    patch: |-
      - {op: add, path: /spec/ports/-, value: {name: web-mqtts, port: 15676}}
  - target: {kind: NetworkPolicy, name: quorate}
    patch: |-
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 15676}}
