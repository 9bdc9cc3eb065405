# Kustomize refuses an overlay inside its base's folder, so the base has a folder of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
