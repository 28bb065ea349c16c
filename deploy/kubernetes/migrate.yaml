# Roles that start beside it do no harm: they take the same lock, and apply what is still missing.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  backoffLimit: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: simwarden
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
