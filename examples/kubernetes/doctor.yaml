# A pod whose work starts only if its p5.48xlarge node is fit. Otherwise the pod fails, and the report is in
# `kubectl logs weft-checked -c doctor` and, its last lines, in `kubectl describe pod weft-checked`.
apiVersion: v1
kind: Pod
metadata:
  name: weft-checked
spec:
  restartPolicy: Never
  initContainers:
    - name: doctor
      image: your-image-with-weft-and-efa
      # Without --local, the pods of a job that have its variables also measure their links.
      command: [weft, doctor, --local, --gpus, "8", --nics, "32"]
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext: &security
        capabilities:
          add: [IPC_LOCK]
      resources: &resources # a container sees only the devices that it asks for
        limits:
          nvidia.com/gpu: 8
          vpc.amazonaws.com/efa: 32
          memory: 128Gi
  containers:
    - name: work
      image: your-image-with-weft-and-efa
      command: [weft-bench, all_reduce, -g, "8", -e, 1G]
      securityContext: *security
      resources: *resources
