apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorate
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  # A queue has three replicas by default, however many pods there are.
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: quorate
