apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - disruption-budget.yaml
  - network-policy.yaml
  - services.yaml
  - stateful-set.yaml
