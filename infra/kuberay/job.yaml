# A built-in recipe as a job on the cluster of cluster.yaml, whose token it uses.
# `proofmill submit --via kuberay` writes one for any recipe, with a cluster of its own.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: proofmill-demo
spec:
  clusterSelector:
    ray.io/cluster: proofmill
  entrypoint: proofmill run demo/grounded cluster.address=auto cluster.workers=8 output=s3://YOUR_BUCKET/runs/demo
