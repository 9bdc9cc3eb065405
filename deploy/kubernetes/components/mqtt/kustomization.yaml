# MQTT.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: quorate}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: QUORATE_MQTT_LISTEN, value: "0.0.0.0:1883"}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: mqtt, containerPort: 1883}}
  - target: {kind: Service, name: quorate}
    patch: |-
      - {op: add, path: /spec/ports/-, value: {name: mqtt, port: 1883}}
  - target: {kind: NetworkPolicy, name: quorate}
    patch: |-
      - {op: add, path: /spec/ingress/0/ports/-, value: {port: 1883}}
