apiVersion: apps/v1
kind: Deployment
metadata:
  name: embeddings
spec:
  selector:
    matchLabels: {app: embeddings}
  template:
    metadata:
      labels: {app: embeddings}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          image: embeddings:1  # the name under which you pushed the Dockerfile's image
          # Keep --disk below sizeLimit, which also has to hold the recording and temporary files.
          command: [tenure, run, --memory, auto, --directory, /scratch, --disk, 8Gi, --record, /scratch/memory, --]
          args: [uvicorn, "service:app", --host, 0.0.0.0]
          resources:
            requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 10Gi}
            limits: {memory: 1Gi, ephemeral-storage: 10Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
          ports:
            - containerPort: 8000
          # A service that is paging answers slowly, so the probe is patient.
          readinessProbe:
            httpGet: {path: /metrics, port: 8000}
            timeoutSeconds: 10
      volumes:
        # On the node's disk. With `medium: Memory`, paging would free nothing.
        - name: scratch
          emptyDir: {sizeLimit: 9Gi}
