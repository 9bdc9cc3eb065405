# MQTT over WebSockets.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: quorate}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: QUORATE_WEB_MQTT_LISTEN, value: "0.0.0.0:15675"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: web-mqtt, containerPort: 15675}}
  - target: {kind: Service, name: quorate}
    patch: |-
      - {op: add, path: /spec/ports/-, value: {name: web-mqtt, port: 15675}}
  - target: {kind: NetworkPolicy, name: quorate}
    patch: |-
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 15675}}
