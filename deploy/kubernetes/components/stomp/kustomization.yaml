# STOMP.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: quorate}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: QUORATE_STOMP_LISTEN, value: "0.0.0.0:61613"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: stomp, containerPort: 61613}}
  - target: {kind: Service, name: quorate}
    patch: |-
      - {op: add, path: /spec/ports/-, value: {name: stomp, port: 61613}}
  - target: {kind: NetworkPolicy, name: quorate}
    patch: |-
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 61613}}
