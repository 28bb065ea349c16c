# A patch: the port and the probes of the three roles that are not the API.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-worker
spec:
  # One at a time, and only once the new one has restored its partitions.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      containers:
        - name: simwarden
          ports:
            - {name: http, containerPort: 9100}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # It answers during a restore, and whatever the servers do, so only a stuck process is restarted.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
