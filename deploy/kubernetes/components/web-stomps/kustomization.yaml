# STOMP over WebSockets, with TLS. List it after the component tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: quorate}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: QUORATE_WEB_STOMPS_LISTEN, value: "0.0.0.0:15673"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: web-stomps, containerPort: 15673}}
  - target: {kind: Service, name: quorate}
    patch: |-
      - {op: add, path: /spec/ports/-, value: {name: web-stomps, port: 15673}}
  - target: {kind: NetworkPolicy, name: quorate}
    patch: |-
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 15673}}
