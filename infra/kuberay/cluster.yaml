# A Ray cluster that scales from no GPU worker to 8 nodes of 8. It needs KubeRay 1.6 or later, which makes the token
# and keeps it in a Secret with the cluster's name. The head's Service is inside the Kubernetes cluster only.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: proofmill
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 600
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # it holds the drivers of jobs, and takes no other work
      num-gpus: "0" # on a GPU node it would see the cards of other pods
    template:
      spec:
        terminationGracePeriodSeconds: 300
        containers:
          - name: ray
            image: proofmill:cuda
            envFrom:
              # Any of AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_DEFAULT_REGION, HF_TOKEN and WANDB_API_KEY.
              - secretRef: {name: proofmill-secrets, optional: true}
            resources:
              requests: {cpu: "4", memory: 32Gi}
              limits: {memory: 32Gi}
            volumeMounts:
              - {name: shared-memory, mountPath: /dev/shm}
        volumes:
          - name: shared-memory
            emptyDir: {medium: Memory, sizeLimit: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          # On SIGTERM Ray drains the node, and training saves a checkpoint within this time.
          terminationGracePeriodSeconds: 300
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: proofmill:cuda
              envFrom:
                - secretRef: {name: proofmill-secrets, optional: true}
              resources:
                requests: {cpu: "64", memory: 512Gi, nvidia.com/gpu: 8}
                limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: 8}
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            # NCCL and Ray's object store use it, and a container has 64 MiB by default.
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 192Gi}
