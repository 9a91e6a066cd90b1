# Ray's cloud launcher, on AWS. `ray up` sends the token in ~/.ray/auth_token to the nodes, and makes one if there is
# none. Only SSH is open: `ray dashboard infra/launcher.yaml` tunnels the Jobs API to 127.0.0.1:8265.
# The two instance profiles come from launcher-roles.yaml. They can use the bucket, so no key is stored anywhere.
cluster_name: proofmill
auth_mode: token
max_workers: 8
idle_timeout_minutes: 10
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: YOUR_REGISTRY/proofmill:cuda
  container_name: proofmill
  run_options: [--ulimit nofile=65536:65536, --ulimit memlock=-1]
head_node_type: head
available_node_types:
  head:
    # It holds the drivers of jobs, so it takes no other work and is no spot instance.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: YOUR_AMI # with Docker and NVIDIA's driver
      IamInstanceProfile: {Name: proofmill-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 96, GPU: 8}
    node_config:
      InstanceType: p4d.24xlarge
      ImageId: YOUR_AMI
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: proofmill-worker}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 1000, VolumeType: gp3}}
# Tokens for the hub and W&B can go as the files that their clients read:
#   ~/.cache/huggingface/token: ~/.cache/huggingface/token
#   ~/.netrc: ~/.netrc
file_mounts: {}
setup_commands: []
head_setup_commands:
  - pip install --user boto3
# A second `ray up` leaves a running Ray, and its jobs, alone. For new settings, run `ray down` first.
head_start_ray_commands:
  - pgrep -x raylet || ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - pgrep -x raylet || ray start --address=$RAY_HEAD_IP:6379
