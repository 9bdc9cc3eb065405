# Needs the Prometheus Operator's resource definitions.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
  - pod-monitor.yaml
