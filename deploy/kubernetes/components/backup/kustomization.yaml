# A nightly backup to the claim quorate-backups. List it before the tls component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - cron-job.yaml
