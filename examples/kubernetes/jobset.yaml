# Times an all-reduce on two p5.48xlarge nodes: one pod on each, and a rank for each GPU.
#
#     kubectl create secret generic weft-token --from-literal token="$(openssl rand -hex 16)"
#     kubectl apply -f jobset.yaml
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: weft
  labels:
    kueue.x-k8s.io/queue-name: user-queue # your LocalQueue, whose quota must cover every resource below
spec:
  network:
    enableDNSHostnames: true
    publishNotReadyAddresses: true
  replicatedJobs:
    - name: node
      replicas: 1 # JOB_COMPLETION_INDEX starts again in each replica
      template:
        spec:
          completionMode: Indexed
          completions: 2 # these two and WEFT_WORLD_SIZE are the number of nodes
          parallelism: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              nodeSelector:
                node.kubernetes.io/instance-type: p5.48xlarge
              containers:
                - name: weft
                  image: your-image-with-weft-and-efa
                  command: [weft, run, --join, -n, "8", weft-bench, all_reduce, -b, "8", -e, 1G, -f, "4"]
                  env:
                    - name: WEFT_ROOT # JOBSET-JOB-0-0.JOBSET
                      value: weft-node-0-0.weft:29500
                    - name: WEFT_WORLD_SIZE
                      value: "2"
                    - name: WEFT_TOKEN
                      valueFrom:
                        secretKeyRef:
                          name: weft-token
                          key: token
                  securityContext:
                    capabilities:
                      add: [IPC_LOCK] # to register memory
                  resources:
                    requests:
                      cpu: "32"
                      memory: 128Gi
                    limits:
                      nvidia.com/gpu: 8
                      vpc.amazonaws.com/efa: 32
                      hugepages-2Mi: 5120Mi
                      memory: 128Gi
