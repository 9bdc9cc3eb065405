apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorate
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  # Each queue has three replicas, however many pods there are.
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: quorate
