# Ray's own provider for one machine: each node that the autoscaler asks for is a raylet beside the head.
cluster_name: test
max_workers: 4
provider:
  type: external  # its own type needs a file of defaults that the wheel lacks
  module: ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider
  use_node_id_as_ip: true
  disable_node_updaters: true
  disable_launch_config_check: true
  launch_multiple: true
  gcs_address: 10.77.0.10:6379
head_node_type: ray.head.default
available_node_types:
  ray.head.default: {resources: {CPU: 0}, node_config: {}, max_workers: 0}
  gpus:
    resources: {CPU: 2, GPU: 2, object_store_memory: 100000000}
    node_config: {}
    min_workers: 0
    max_workers: 2
idle_timeout_minutes: 30
upscaling_speed: 1.0
auth: {}
docker: {}
file_mounts: {}
cluster_synced_files: []
file_mounts_sync_continuously: false
rsync_exclude: []
rsync_filter: []
initialization_commands: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands: []
worker_start_ray_commands: []
