# A patch: what every role and the migration have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-pod
spec:
  template:
    spec:
      # A role stops within 20 s of SIGTERM.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      # A Service named simwarden-api would otherwise set SIMWARDEN_API_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: simwarden
          image: simwarden
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: simwarden}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
