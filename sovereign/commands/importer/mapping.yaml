# What becomes of the variables of OpenOva's tofu layer.

# The setting that takes each variable as it is.
direct:
  sovereign_fqdn: fqdn
  cluster_mesh_name: clusterMeshName
  cluster_mesh_id: clusterMeshId
  marketplace_enabled: marketplaceEnabled
  k3s_version: k3sVersion
  ssh_allowed_cidrs: sshAllowedCidrs
  enable_fail2ban: fail2ban
  enable_unattended_upgrades: securityUpgrades
  gitops_repo_url: gitops.url
  gitops_branch: gitops.branch
  object_storage_region: objectStorage.region
  org_name: openova.orgName
  org_email: openova.orgEmail
  sovereign_subdomain: openova.subdomain
  deployment_id: openova.deploymentId
  object_storage_bucket_name: openova.bucket

# The same, for those that become secrets.
secrets:
  object_storage_access_key: objectStorage.accessKey
  object_storage_secret_key: objectStorage.secretKey
  ghcr_pull_token: openova.ghcrPullToken
  harbor_robot_token: openova.harborRobotToken
  powerdns_api_key: openova.powerdnsApiKey
  pdm_basic_auth_user: openova.pdmUser
  pdm_basic_auth_pass: openova.pdmPassword
  handover_jwt_public_key: openova.handoverJwtPublicKey

# Each with the reason.
unused:
  hcloud_project_id: tofu derived the k3s token from it, and ours are random
  domain_mode: tofu did not read it either
  pool_domain: tofu did not read it either
  dynadot_key: tofu did not read it either
  dynadot_secret: tofu did not read it either
  dynadot_managed_domains: tofu did not read it either

# A region's fields, by the primary's variable: the key in `regions` in each of its forms, and the setting.
region:
  region: {keys: [cloudRegion, cloud_region, code], setting: location}
  control_plane_size: {keys: [controlPlaneSize, control_plane_size], setting: controlPlane.size}
  worker_size: {keys: [workerSize, worker_size], setting: workers.size}
  worker_count: {keys: [workerCount, worker_count], setting: workers.count}

# `mapping.py` has a rule of its own for each of these.
special:
  - hcloud_token
  - regions
  - ha_enabled
  - ssh_public_key
  - parent_domains_yaml
  - kubeconfig_bearer_token
  - catalyst_api_url

# Tofu's defaults. That of k3s_version is in `pins.py`.
defaults:
  control_plane_size: cpx22
  worker_size: cpx32
  worker_count: 2
  gitops_repo_url: https://github.com/openova-io/openova
  gitops_branch: main
  catalyst_api_url: https://console.openova.io/sovereign

# Fixes in the words of the tfvars file, by the setting that is at fault.
fixes_at:
  objectStorage.region: Use fsn1, nbg1 or hel1
  gitops.sshKey: &over_https Give gitops_repo_url as https://, and change to ssh:// in the stack file
  gitops.knownHosts: *over_https

# The same, by the key that the usual fix would edit.
fixes_of_edits:
  clusterMeshId: Lower cluster_mesh_id
  clusterMeshName: Choose another name
