apiVersion: apps/v1
kind: Deployment
metadata:
  name: projector
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: projector}
  template:
    metadata:
      labels: {app.kubernetes.io/component: projector}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: projector}
      containers:
        - name: simwarden
          args: [run, projector]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: projector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: projector}
